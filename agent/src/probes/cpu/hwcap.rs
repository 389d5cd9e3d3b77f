//! The flags of CPUs other than x86, which the kernel hands to each process as two words.

/// Kubernetes' name for the architecture that this program was built for.
pub const ARCHITECTURE: &str = if cfg!(target_arch = "x86_64") {
    "amd64"
} else if cfg!(target_arch = "aarch64") {
    "arm64"
} else if cfg!(all(target_arch = "powerpc64", target_endian = "little")) {
    "ppc64le"
} else {
    std::env::consts::ARCH
};

/// NFD's names for the bits of `AT_HWCAP` and `AT_HWCAP2`, from bit 0; `-` is a bit without one.
fn names(architecture: &str) -> [&'static str; 2] {
    match architecture {
        "arm64" => [
            "FP ASIMD EVTSTRM AES PMULL SHA1 SHA2 CRC32 ATOMICS FPHP ASIMDHP CPUID ASIMDRDM JSCVT \
             FCMA LRCPC DCPOP SHA3 SM3 SM4 ASIMDDP SHA512 SVE ASIMDFHM DIT USCAT ILRCPC FLAGM SSBS \
             SB PACA PACG",
            "DCPODP SVE2 SVEAES SVEPMULL SVEBITPERM SVESHA3 SVESM4 FLAGM2 FRINT SVEI8MM SVEF32MM \
             SVEF64MM SVEBF16 I8MM BF16 DGH RNG BTI MTE ECV AFP RPRES MTE3 SME SMEI16I64 SMEF64F64 \
             SMEI8I32 SMEF16F32 SMEB16F32 SMEF32F32 SMEFA64 WFXT EBF16 SVEEBF16",
        ],
        "ppc64le" => [
            "PPCLE TRUE_LE - - - - ARCHPMU VSX ARCH_2_06 POWER6X DFP PA6T ARCH_2_05 IC_SNOOP SMT \
             BOOKE CELLBE POWER5+ POWER5 POWER4 NOTB EFPDOUBLE EFPFLOAT SPE UCACHE 4xxMAC MMU FPU \
             ALTIVEC PPC601 PPC64 PPC32",
            "- - - - - - - - - - - - - - - - - MMA ARCH_3_1 HTM-NO-SUSPEND SCV DARN IEEE128 \
             ARCH_3_00 HTM-NOSC VCRYPTO TAR ISEL EBB DSCR HTM ARCH_2_07",
        ],
        "s390x" => [
            "ESAN3 ZARCH STFLE MSA LDISP EIMM DFP EDAT ETF3EH HIGHGPRS TE VX VXD VXE GS VXE2 VXP \
             SORT DFLT VXP2 NNPA PCIMIO SIE",
            "",
        ],
        _ => ["", ""],
    }
}

#[allow(unsafe_code)]
pub fn native_flags() -> Vec<String> {
    use nix::libc::{AT_HWCAP, AT_HWCAP2, getauxval};
    // SAFETY: getauxval takes any key, and only reads.
    let words = unsafe { [getauxval(AT_HWCAP), getauxval(AT_HWCAP2)] };
    let mut flags = Vec::new();
    for (word, names) in words.into_iter().zip(names(ARCHITECTURE)) {
        let set = names.split_whitespace().enumerate().filter(|(bit, _)| word >> bit & 1 == 1);
        flags.extend(set.filter(|(_, name)| *name != "-").map(|(_, name)| name.to_owned()));
    }
    flags
}

/// The flags that a line of /proc/cpuinfo lists.
pub fn listed_flags(architecture: &str, line: &str) -> Vec<String> {
    let is_listed =
        |name: &&str| line.split_whitespace().any(|word| word.eq_ignore_ascii_case(name));
    let names = names(architecture).into_iter().flat_map(str::split_whitespace);
    names.filter(is_listed).map(String::from).collect()
}
