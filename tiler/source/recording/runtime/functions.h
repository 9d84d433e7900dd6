// Gathers the steps of a register function, and logs them as one call. recording/functions.py
// reads their words.
#pragma once

namespace tiler {

constexpr size_t MAX_FUNCTION_STEPS = 1 << 20, MAX_FUNCTION_WORDS = 1 << 25;

// The distinct functions of the launch, by a digest of their words.
inline std::map<int64_t, std::vector<int64_t>> functions;
inline size_t function_words;

inline uint64_t digest_of(const void* data, size_t bytes, uint64_t digest) {
    for (size_t at = 0; at < bytes; at += 8) {
        uint64_t word;
        memcpy(&word, static_cast<const char*>(data) + at, 8);
        digest = (digest ^ word) * 0x9e3779b97f4a7c15;
        digest ^= digest >> 29;
    }
    return digest;
}

// As `follow_values`, for a call that may write many buffers.
inline bool follow_function(const Function& function) {
    bool known = true;
    for (const Function::Site& site : function.sites)
        if (site.slot != NONE) {
            Contents contents = core->slots[site.slot].contents;
            known &= site.stores ? contents != Contents::unknown : contents == Contents::known;
        }
    for (const Function::Site& site : function.sites)
        if (site.slot != NONE && site.stores)
            core->slots[site.slot].contents = known ? Contents::known : Contents::unknown;
    return known;
}

void log_function() {
    Function& function = core->function;
    if (function.steps.empty()) return;
    std::vector<int64_t> words{int64_t(function.sites.size()), int64_t(function.steps.size())};
    for (const Function::Site& site : function.sites) {
        Slot slot = site.slot == NONE ? Slot{0, 0, NONE} : core->slots[site.slot];
        words.insert(words.end(), {int64_t(site.name), int64_t(site.form), site.place, slot.begin, slot.end, slot.place});
    }
    const size_t head = words.size(), bytes = function.steps.size() * sizeof(Step);
    const int64_t digest = digest_of(function.steps.data(), bytes, digest_of(words.data(), head * 8, 0));
    const int32_t place = function.sites[0].place;
    if (!functions.count(digest)) {
        if ((function_words += head + bytes / 8) > MAX_FUNCTION_WORDS) stop(OVER_LIMIT, place, "records", "%s", "");
        words.resize(head + bytes / 8);
        memcpy(words.data() + head, function.steps.data(), bytes);
        functions[digest] = std::move(words);
    }
    core->last_call_known = launch->computes || follow_function(function);
    function.first += function.steps.size();
    function.steps.clear(), function.sites.clear();
    Record("VectorFunction", "digest", place).number(digest).log();
    if (core->last_call_known) core->pending.push_back(launch->length - 1);
    if (core->has_pointers) execute_pending();
}

void open_function() {
    Uninterrupted guard;
    if (!core->function.depth) log_function();
    ++core->function.depth;
}

void close_function() {
    Uninterrupted guard;
    if (!--core->function.depth) log_function();
}

// The buffer that holds `address`, or else the nearest one below it.
inline int32_t buffer_near(int64_t address) {
    int32_t nearest = local_at(address).slot_;
    if (nearest != NONE) return nearest;
    for (size_t i = core->live_slots; i < core->slots.size(); ++i)
        if (const Slot& slot = core->slots[i]; slot.begin < slot.end && slot.begin <= std::max<int64_t>(address, 0))
            if (nearest == NONE || slot.begin >= core->slots[nearest].begin) nearest = i;
    return nearest;
}

// A pointer does not say which buffer it came from. So a call is held to the one that it reaches
// first, each time that its function runs.
inline Held add_step(Function::Site site, const volatile void* pointer, Held mask, Held kept, int64_t scalar, Held a,
                     Held b, Held c, Held after) {
    static std::vector<int32_t> site_at;  // by place; an entry may be left from another function
    Function& function = core->function;
    if (function.steps.size() == MAX_FUNCTION_STEPS) stop(OVER_LIMIT, site.place, "records", "%s", "");
    if (expired) stop(OVER_LIMIT, site.place, "time", "%s", "");
    const int32_t address = int32_t(uint64_t(pointer));
    if (size_t(site.place) >= site_at.size()) site_at.resize(site.place + 1);
    int32_t& index = site_at[site.place];
    if (size_t(index) >= function.sites.size() || function.sites[index].place != site.place) {
        index = function.sites.size();
        site.slot = pointer ? buffer_near(address) : NONE;
        function.sites.push_back(site);
    }
    const Held next = function.first + function.steps.size();
    auto own = [&](Held held) -> int32_t {  // no register outlives its function
        if (uint64_t(held) < FIRST_STEP) return held;
        return function.first <= held && held < next ? held - function.first + FIRST_STEP : UNDEFINED;
    };
    function.steps.push_back({scalar, index, address, own(mask), own(kept), {own(a), own(b), own(c)}, own(after)});
    return next;
}

Held step(const char* name, uint64_t form, Held mask, Held kept, int64_t scalar, Held a, Held b, Held c) {
    Uninterrupted guard;
    return add_step({name, form, TILER_HERE}, nullptr, mask, kept, scalar, a, b, c, ZEROS);
}

Held ub_step(const char* name, uint64_t form, bool stores, const volatile void* pointer, Held mask, int64_t scalar,
             Held a, Held b, Held after) {
    Uninterrupted guard;
    return add_step({name, form, TILER_HERE, NONE, stores}, pointer, mask, ZEROS, scalar, a, b, ZEROS, after);
}

}  // namespace tiler
