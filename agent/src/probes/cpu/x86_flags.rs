//! Which CPUID bit is which flag, under NFD's names.

use super::cpuid::{EAX, EBX, ECX, EDX, EXTENDED};

/// What must hold before a register's bits count.
#[derive(Clone, Copy)]
pub enum Needs {
    Nothing,
    /// A flag from an earlier row.
    Flag(&'static str),
    /// The operating system saves the 256-bit registers.
    Ymm,
    /// It saves the 512-bit registers too.
    Zmm,
    Amd,
}
use Needs::{Amd, Flag, Nothing, Ymm, Zmm};

/// Leaf, subleaf, register, condition, and flags as `BIT:NAME`.
#[rustfmt::skip]
pub const ROWS: &[(u32, u32, usize, Needs, &str)] = &[
    (1, 0, EDX, Nothing, "0:X87 8:CMPXCHG8 11:SYSEE 15:CMOV 23:MMX 24:FXSR 25:SSE 26:SSE2"),
    (1, 0, ECX, Nothing, "0:SSE3 1:CLMUL 5:VMX 9:SSSE3 13:CX16 19:SSE4 20:SSE42 22:MOVBE 23:POPCNT \
        25:AESNI 26:XSAVE 27:OSXSAVE 29:F16C 30:RDRAND 31:HYPERVISOR"),
    (1, 0, ECX, Flag("OSXSAVE"), "12:FMA3"),
    (1, 0, ECX, Ymm, "28:AVX"),
    (7, 0, EBX, Nothing, "2:SGX 3:BMI1 4:HLE 9:ERMS 11:RTM 14:MPX 18:RDSEED 19:ADX 29:SHA"),
    (7, 0, EBX, Flag("BMI1"), "8:BMI2"),
    (7, 0, EBX, Flag("AVX"), "5:AVX2"),
    (7, 0, EBX, Zmm, "16:AVX512F 17:AVX512DQ 21:AVX512IFMA 26:AVX512PF 27:AVX512ER 28:AVX512CD \
        30:AVX512BW 31:AVX512VL"),
    (7, 0, ECX, Nothing, "5:WAITPKG 7:CETSS 8:GFNI 9:VAES 10:VPCLMULQDQ 13:TME 23:KEYLOCKER \
        25:CLDEMOTE 27:MOVDIRI 28:MOVDIR64B 29:ENQCMD 30:SGXLC"),
    (7, 0, ECX, Zmm, "1:AVX512VBMI 6:AVX512VBMI2 11:AVX512VNNI 12:AVX512BITALG 14:AVX512VPOPCNTDQ"),
    (7, 0, EDX, Nothing, "4:FSRM 9:SRBDS_CTRL 10:MD_CLEAR 11:RTM_ALWAYS_ABORT 14:SERIALIZE \
        15:HYBRID_CPU 16:TSXLDTRK 18:PCONFIG 20:CETIBT 26:IBPB 27:STIBP 28:FLUSH_L1D \
        29:IA32_ARCH_CAP 30:IA32_CORE_CAP 31:SPEC_CTRL_SSBD"),
    (7, 0, EDX, Zmm, "8:AVX512VP2INTERSECT 22:AMXBF16 23:AVX512FP16 24:AMXTILE 25:AMXINT8"),
    (7, 1, EAX, Nothing, "1:SM3_X86 2:SM4_X86 7:CMPCCXADD 10:MOVSB_ZL 11:STOSB_SHORT \
        12:CMPSB_SCADBS_SHORT 22:HRESET 23:AVXIFMA 26:LAM"),
    (7, 1, EAX, Flag("AVX"), "4:AVXVNNI"),
    (7, 1, EAX, Zmm, "5:AVX512BF16 19:WRMSRNS 21:AMXFP16 27:MSRLIST"),
    (7, 1, EDX, Nothing, "4:AVXVNNIINT8 5:AVXNECONVERT 6:AMXTRANSPOSE 7:AMXTF32 8:AMXCOMPLEX \
        10:AVXVNNIINT16 14:PREFETCHI 19:AVX10 21:APX_F"),
    (7, 2, EDX, Nothing, "0:PSFD 1:IDPRED_CTRL 2:RRSBA_CTRL 4:BHI_CTRL 5:MCDT_NO"),
    (0xd, 1, EAX, Flag("XSAVE"), "0:XSAVEOPT 1:XSAVEC 2:XGETBV1 3:XSAVES"),
    (0x12, 0, EAX, Flag("SGX"), "12:SGXPQC"),
    (0x1e, 1, EAX, Flag("AMXTILE"), "4:AMXFP8"),
    (0x24, 0, EBX, Flag("AVX10"), "16:AVX10_128 17:AVX10_256 18:AVX10_512"),
    (EXTENDED + 1, 0, ECX, Nothing, "0:LAHF 2:SVM 5:LZCNT 5:POPCNT 6:SSE4A 10:IBS 22:TOPEXT"),
    (EXTENDED + 1, 0, ECX, Flag("AVX"), "11:XOP 16:FMA4"),
    (EXTENDED + 1, 0, EDX, Nothing, "11:SYSCALL 20:NX 22:MMXEXT 23:MMX 24:FXSR 25:FXSROPT \
        27:RDTSCP 30:AMD3DNOWEXT 31:AMD3DNOW"),
    (EXTENDED + 7, 0, EBX, Nothing, "0:MCAOVERFLOW 1:SUCCOR 2:HWA"),
    (EXTENDED + 7, 0, EDX, Nothing, "9:CPBOOST"),
    (EXTENDED + 8, 0, EBX, Nothing, "0:CLZERO 1:MSRIRC 3:INVLPGB 4:RDPRU 8:MCOMMIT 9:WBNOINVD \
        12:IBPB 13:INT_WBINVD 14:IBRS 15:STIBP 17:STIBP_ALWAYSON 18:IBRS_PREFERRED \
        19:IBRS_PROVIDES_SMP 20:EFER_LMSLE_UNS 21:TLB_FLUSH_NESTED 23:PPIN 24:SPEC_CTRL_SSBD \
        27:CPPC 28:PSFD"),
    (EXTENDED + 0xa, 0, EDX, Flag("SVM"), "0:SVMNP 1:LBRVIRT 2:SVML 3:NRIPS 4:TSCRATEMSR \
        5:VMCBCLEAN 6:SVMFBASID 7:SVMDA 10:SVMPF 12:SVMPFT"),
    (EXTENDED + 0x1a, 0, EAX, Nothing, "0:FP128 1:MOVU 2:FP256"),
    (EXTENDED + 0x1b, 0, EAX, Flag("IBS"), "0:IBSFFV 1:IBSFETCHSAM 2:IBSOPSAM 3:IBSRDWROPCNT \
        4:IBSOPCNT 5:IBSBRNTRGT 6:IBSOPCNTEXT 7:IBSRIPINVALIDCHK 8:IBS_OPFUSE 9:IBS_FETCH_CTLX \
        10:IBS_OPDATA4 11:IBS_ZEN4"),
    (EXTENDED + 0x1f, 0, EAX, Amd, "0:SME 1:SEV 2:MSR_PAGEFLUSH 3:SEV_ES 4:SEV_SNP 5:VMPL \
        10:SME_COHERENT 11:SEV_64BIT 12:SEV_RESTRICTED 13:SEV_ALTERNATIVE 14:SEV_DEBUGSWAP \
        15:IBS_PREVENTHOST 16:VTE 24:VMSA_REGPROT"),
    (EXTENDED + 0x21, 0, EAX, Amd, "5:TSA_VERW_CLEAR 23:AVX512BMM 27:SBPB 28:IBPB_BRTYPE \
        29:SRSO_NO 30:SRSO_USER_KERNEL_NO 31:SRSO_MSR_FIX"),
    (EXTENDED + 0x21, 0, ECX, Amd, "1:TSA_L1_NO 2:TSA_SQ_NO"),
];

/// What each x86-64 level adds to the one before.
pub const LEVELS: [&str; 4] = [
    "CMOV CMPXCHG8 X87 FXSR MMX SSE SSE2",
    "CX16 LAHF POPCNT SSE3 SSE4 SSE42 SSSE3",
    "AVX AVX2 BMI1 BMI2 F16C FMA3 LZCNT MOVBE OSXSAVE",
    "AVX512F AVX512BW AVX512CD AVX512DQ AVX512VL",
];

/// `linux:NFD` for the flags that /proc/cpuinfo spells differently by more than case and `_`.
/// Linux hides OSXSAVE, and shows `xsave` only when it has enabled it.
const LINUX_NAMES: &str = "fpu:X87 cx8:CMPXCHG8 sep:SYSEE pni:SSE3 pclmulqdq:CLMUL sse4_1:SSE4 \
    aes:AESNI xsave:OSXSAVE fma:FMA3 sha_ni:SHA user_shstk:CETSS ibt:CETIBT \
    arch_capabilities:IA32_ARCH_CAP ssbd:SPEC_CTRL_SSBD lahf_lm:LAHF abm:LZCNT topoext:TOPEXT \
    3dnow:AMD3DNOW 3dnowext:AMD3DNOWEXT overflow_recov:MCAOVERFLOW cpb:CPBOOST irperf:MSRIRC \
    amd_ppin:PPIN npt:SVMNP lbrv:LBRVIRT svm_lock:SVML nrip_save:NRIPS tsc_scale:TSCRATEMSR \
    flushbyasid:SVMFBASID decodeassists:SVMDA pausefilter:SVMPF pfthreshold:SVMPFT \
    fzrm:MOVSB_ZL fsrs:STOSB_SHORT fsrc:CMPSB_SCADBS_SHORT tdx_guest:TDX_GUEST";

pub fn pairs(list: &'static str) -> impl Iterator<Item = (&'static str, &'static str)> {
    list.split(' ').filter_map(|pair| pair.split_once(':'))
}

/// NFD's names for the flags in a line of /proc/cpuinfo.
pub fn from_linux(line: &str) -> Vec<String> {
    let listed: Vec<_> = line.split_whitespace().collect();
    let plain = |name: &str| name.replace('_', "").to_ascii_uppercase();
    let spellings: Vec<_> = listed.iter().map(|name| plain(name)).collect();
    // Linux shows ibrs and cppc on Intel too, where NFD's flags of those names are AMD's bits.
    let is_amd = listed.contains(&"sse4a");
    let alike = ROWS.iter().flat_map(|row| pairs(row.4)).map(|(_, name)| name).filter(|name| {
        spellings.contains(&plain(name)) && (is_amd || !matches!(*name, "IBRS" | "CPPC"))
    });
    let renamed = pairs(LINUX_NAMES).filter(|(linux, _)| listed.contains(linux));
    alike.chain(renamed.map(|(_, name)| name)).map(String::from).collect()
}
