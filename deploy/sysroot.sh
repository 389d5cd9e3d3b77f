#!/usr/bin/env bash
# Fetches glibc 2.28, that of RHEL 8, into DIR, and writes DIR/cc: a C compiler and linker whose
# programs start there and on anything newer. A static program could not load NVIDIA's library.
# Usage: sysroot.sh DIR [ARCHITECTURE [COMPILER]]
set -euo pipefail
prefix=$(realpath -m "$1") architecture=${2:-$(uname -m)} compiler=${3:-cc}
sysroot=$prefix/$architecture-conda-linux-gnu/sysroot

if [[ ! -e $prefix/cc ]]; then
    micromamba create --yes --quiet --prefix "$prefix" --channel conda-forge \
        "sysroot_linux-${architecture/x86_64/64}=2.28"
fi

# The compiler's own libgcc_s needs this machine's glibc, but only its oldest symbols are used.
flags=("--sysroot=$sysroot" "-B$sysroot/usr/lib64" "-L$sysroot/lib64" '-Wl,--allow-shlib-undefined')
printf '#!/usr/bin/env bash\nexec %s"$@"\n' "$(printf '%q ' "$compiler" "${flags[@]}")" |
    install /dev/stdin "$prefix/cc"
