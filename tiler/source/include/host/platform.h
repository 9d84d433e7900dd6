// The chip that a host is shown, which may have fewer cores or less UB than the real one.
#pragma once

enum class NpuArch : uint32_t {
    DAV_1001 = 1001, DAV_2002 = 2002, DAV_2102 = 2102, DAV_2201 = 2201, DAV_3002 = 3002, DAV_3003 = 3003,
    DAV_3004 = 3004, DAV_3102 = 3102, DAV_3113 = 3113, DAV_3505 = 3505, DAV_3510 = 3510, DAV_5102 = 5102,
    DAV_RESV = 0xFFFF
};

namespace tiler_host {

// As tiler/source/host.py fills it. `memory` is in the order of CoreMemType.
struct Chip {
    int64_t architecture, vector_cores, cube_cores, reserved_bytes, system_workspace_bytes, memory[9];
    char family[32], name[32];
};

}  // namespace tiler_host

namespace fe {

enum class LocalMemType { L0_A, L0_B, L0_C, L1, L2, UB, HBM, RESERVED };

struct PlatFormInfos {
    uint32_t GetCoreNum() const { return chip.vector_cores; }
    uint32_t GetCoreNumByType(const std::string& type) const { return type == "AiCore" ? chip.cube_cores : chip.vector_cores; }
    void GetLocalMemSize(LocalMemType type, uint64_t& bytes) const { bytes = chip.memory[int(type)]; }
    bool GetPlatformRes(const std::string& label, const std::string& key, std::string& value) const;
    bool GetPlatformResWithLock(const std::string& label, const std::string& key, std::string& value) const {
        return GetPlatformRes(label, key, value);
    }
    tiler_host::Chip chip;
};

struct PlatformInfo {
    struct { std::string soc_version, short_soc_version; } str_info;
    struct { uint32_t ai_core_cnt, vector_core_cnt; uint64_t l2_size; } soc_info;
    struct { uint64_t ub_size, l1_size; } ai_core_spec;
};

struct OptionalInfo {
    std::string soc_version;
};

struct PlatformInfoManager {
    static PlatformInfoManager& Instance();
    uint32_t GetPlatformInfoWithOutSocVersion(PlatformInfo& info, OptionalInfo& optional);
};

}  // namespace fe

namespace platform_ascendc {

enum class CoreMemType { L0_A, L0_B, L0_C, L1, L2, UB, HBM, FB, BT, RESERVED };
enum class ReservedSize { RESERVED_SIZE_8K, RESERVED_SIZE_16K, RESERVED_SIZE_32K };
enum class SocVersion {
    ASCEND910, ASCEND910B, ASCEND310P, ASCEND310B, ASCEND950, ASCEND910_55, ASCEND910_95 = ASCEND950,
    AS31XM1, ASCEND031, ASCEND035, ASCEND310, ASCEND610, ASCEND610Lite, ASCEND910_93, BS9SX1A, BS9SX2A,
    HI3796CV300CS, HI3796CV300ES, MC61AM21A, MC62, SD3403, KIRINX90, KIRIN9030, MC32DM11A, ASCEND350,
    RESERVED_VERSION = 99999
};

class PlatformAscendC {
public:
    explicit PlatformAscendC(fe::PlatFormInfos* platform) : chip_(&platform->chip) {}
    uint32_t GetCoreNum() const { return chip_->vector_cores; }
    uint32_t GetCoreNumAiv() const { return chip_->vector_cores; }
    uint32_t GetCoreNumAic() const { return chip_->cube_cores; }
    uint32_t GetCoreNumVector() const { return 0; }  // the 310P's extra cores
    uint32_t GetVecRegLen() const { return 256; }
    uint32_t GetLibApiWorkSpaceSize() const { return chip_->system_workspace_bytes; }
    NpuArch GetCurNpuArch() const { return NpuArch(chip_->architecture); }
    // The 910_93 reports itself as a 910B.
    SocVersion GetSocVersion() const { return chip_->architecture == 2201 ? SocVersion::ASCEND910B : SocVersion::ASCEND950; }
    void ReserveLocalMemory(ReservedSize size) { set_aside_ = 8192 << int(size); }
    void GetCoreMemSize(const CoreMemType& type, uint64_t& bytes) const {
        bytes = chip_->memory[int(type)];
        if (type == CoreMemType::UB || type == CoreMemType::L1) bytes -= chip_->reserved_bytes;
        if (type == CoreMemType::UB) bytes -= set_aside_;
    }
    uint32_t CalcTschNumBlocks(uint32_t slices, uint32_t cube, uint32_t vector) const {
        return cube == 0 || cube > vector ? slices : (slices + vector / cube - 1) / (vector / cube);
    }
    uint32_t CalcTschBlockDim(uint32_t slices, uint32_t cube, uint32_t vector) const {
        return CalcTschNumBlocks(slices, cube, vector);
    }

private:
    const tiler_host::Chip* chip_;
    uint64_t set_aside_ = 0;
};

struct PlatformAscendCManager {
    static PlatformAscendC* GetInstance(const char* soc = nullptr);
};

}  // namespace platform_ascendc
