#!/usr/bin/env bash
# Packs the programs in PROGRAMS as Debian packages, as RPMs and as one tarball, in OUT.
# Usage: package.sh PROGRAMS OUT [REVISION]
set -euo pipefail
umask 022

programs=$(realpath "$1")
mkdir -p "$2"
out=$(realpath "$2")
cd "$(dirname "$0")"
version=$("$programs/muster" --version | cut -d' ' -f2)
revision=${3:-1}
architecture=$(uname -m | sed -e s/x86_64/amd64/ -e s/aarch64/arm64/ -e s/ppc64le/ppc64el/)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
# Help shows the values of variables, and this machine's must not reach the manual.
unset "${!MUSTER_@}"

declare -A summary=(
    [muster]='query and edit a Muster fleet'
    [muster-agent]="report this machine's hardware to Muster"
    [muster-aggregator]='store hardware inventories, derive labels and answer placement queries'
    [muster-kube]="write Muster's labels and taints to Kubernetes Nodes"
)
AGENT_SUGGESTS='smartmontools, ipmitool'

# help_sections PROGRAM [SUBCOMMAND...]: its help as roff, then that of each subcommand.
help_sections() {
    local help subcommand
    help=$("$programs/$1" "${@:2}" --help)
    printf '.SH "%s"\n.nf\n' "$*"
    sed -e 's/\\/\\e/g' -e 's/-/\\-/g' -e 's/^/\\\&/' <<<"$help"
    echo .fi
    sed -n '/^Commands:/,/^$/s/^  \([a-z][a-z-]*\) .*/\1/p' <<<"$help" | while read -r subcommand; do
        [[ $subcommand == help ]] || help_sections "$@" "$subcommand"
    done
}

# lay_out PROGRAM PREFIX: everything of one program that belongs under /usr or /usr/local.
lay_out() {
    local name=$1 prefix=$2
    install -D -t "$prefix/bin" "$programs/$name"
    install -D -m 644 ../LICENSE "$prefix/share/doc/$name/copyright"
    mkdir -p "$prefix/share/man/man1"
    {
        printf '.TH %s 1 "" "Muster %s"\n.SH NAME\n%s \\- %s\n' "${name^^}" "$version" "$name" "${summary[$name]}"
        help_sections "$name"
    } | gzip -9n >"$prefix/share/man/man1/$name.1.gz"

    if [[ $name == muster ]]; then
        for completion in bash:bash-completion/completions/muster zsh:zsh/vendor-completions/_muster \
            fish:fish/vendor_completions.d/muster.fish; do
            "$programs/muster" completion "${completion%%:*}" |
                install -D -m 644 /dev/stdin "$prefix/share/${completion#*:}"
        done
        install -D -m 644 -t "$prefix/share/muster/rules" rules/*.yaml
        install -D -m 755 -t "$prefix/share/muster/ansible" ansible/muster.sh
        cp -r --no-preserve=mode python windows "$prefix/share/muster/"
        install -m 644 -t "$prefix/share/doc/muster" ../docs/*.md ../docs/*.png ../CHANGELOG.md
        return
    fi
    install -D -m 644 -t "$prefix/lib/systemd/system" "systemd/$name.service"
    # A copy keeps this mode, and may come to hold a password or a token.
    install -D -m 600 -t "$prefix/share/muster" "systemd/${name#muster-}.env"
    if [[ $name == muster-agent ]]; then
        install -m 644 -t "$prefix/lib/systemd/system" systemd/muster-{checks,lldp}.service
        install -D systemd/nvidia-nodes.sh "$prefix/lib/muster/nvidia-nodes"
        install -D -m 644 -t "$prefix/lib/udev/rules.d" systemd/99-muster-agent.rules
    elif [[ $name == muster-aggregator ]]; then
        install -t "$prefix/bin" muster-database
        install -m 644 -t "$prefix/share/muster" sql/dashboard-login.sql prometheus/alerts.yaml
        cp -r --no-preserve=mode grafana "$prefix/share/muster/"
    elif [[ $name == muster-kube ]]; then
        ln -sf muster-kube "$prefix/bin/kubectl-why"
        install -m 644 -t "$prefix/share/muster" prometheus/kube-alerts.yaml
        install -D -m 644 -t "$prefix/share/muster/kubernetes" kubernetes/*.yaml
        install -D -m 644 -t "$prefix/share/muster/kubernetes/crd" kubernetes/crd/*.yaml
    fi
}

# lay_out_package PROGRAM ROOT: what both formats hold.
lay_out_package() {
    local name=$1 root=$2
    lay_out "$name" "$root/usr"
    [[ $name != muster ]] || return 0
    find "$root/usr/lib" -type f -exec sed -i 's|/usr/local/|/usr/|' {} +
    # lifecycle.sh puts the units in place.
    mv "$root"/usr/lib/systemd/system/*.service "$root/usr/share/muster/"
    find "$root/usr/lib" -type d -empty -delete
    install -d "$root/etc/muster"
    [[ $name != muster-agent ]] || install -d "$root/etc/muster/checks.d"
}

# script PROGRAM INVOKE FILE: one of a package's scripts.
script() {
    printf '#!/bin/sh\npackage=%s invoke=%s\n' "$1" "$2"
    cat lifecycle.sh "$3"
}

build_deb() {
    local name=$1 root=$work/deb/$1 glibc file
    lay_out_package "$name" "$root"
    mkdir "$root/DEBIAN"
    glibc=$(grep -aoE 'GLIBC_2\.[0-9]+' "$programs/$name" | sort -V | tail -n 1)
    cat >"$root/DEBIAN/control" <<END
Package: $name
Version: $version-$revision
Architecture: $architecture
Maintainer: The Muster project
Installed-Size: $(du -sk "$root" | cut -f1)
Depends: libc6 (>= ${glibc#GLIBC_}), libgcc-s1 | libgcc1
Section: admin
Priority: optional
Description: ${summary[$name]}
END
    [[ $name != muster-agent ]] || echo "Suggests: $AGENT_SUGGESTS" >>"$root/DEBIAN/control"
    # The settings are no conffile: dpkg would stop to ask about an edited one whenever ours changed.
    if [[ $name != muster ]]; then
        for file in debian/*; do
            script "$name" deb-systemd-invoke "$file" | install /dev/stdin "$root/DEBIAN/${file##*/}"
        done
    fi
    # Ubuntu's default is zstd, which Debian 11 cannot read.
    dpkg-deb --root-owner-group -Z"${DPKG_DEB_COMPRESSOR_TYPE:-xz}" \
        --build "$root" "$out/${name}_$version-${revision}_$architecture.deb" >/dev/null
}

# rpm_spec PROGRAM ROOT. rpmbuild reads the libraries that a program needs, and their versions, from it.
rpm_spec() {
    local name=$1 root=$2 file
    cat <<END
# The format and the compression that RHEL 8 reads, whatever this machine's defaults.
%global _rpmformat 4
%global _binary_payload w6.gzdio
%global _binary_filedigest_algorithm 8
# The files stay as they were laid out.
%global __os_install_post %{nil}
%global debug_package %{nil}
%global _build_id_links none
%global __requires_exclude_from ^/usr/share/
Name: $name
Version: $version
Release: $revision
Summary: ${summary[$name]}
License: $(sed -n 's/^license = "\(.*\)"/\1/p' ../Cargo.toml)
END
    case $name in
    muster-agent) printf '%s\n' 'Requires: findutils' "Suggests: $AGENT_SUGGESTS" ;;
    muster-aggregator) echo 'Requires(post): /usr/sbin/useradd' ;;
    esac
    printf '%s\n' %description "${summary[$name]}" %install "cp -al '$root/.' %{buildroot}"
    if [[ $name != muster ]]; then
        for file in rpm/*; do
            echo "%${file##*/}"
            script "$name" systemctl "$file" | sed s/%/%%/g
        done
    fi
    echo %files
    find "$root" -mindepth 1 -type d -printf '%%dir /%P\n' | grep muster
    find "$root" ! -type d -printf '/%P\n' | sed 's|^/etc/|%config(noreplace) &|'
}

build_rpm() {
    local name=$1 root=$work/rpm/$1
    lay_out_package "$name" "$root"
    if [[ $name == muster ]]; then
        mv "$root"/usr/share/zsh/{vendor-completions,site-functions}
    else
        cp -p "$root/usr/share/muster/${name#muster-}.env" "$root/etc/muster"
    fi
    rpm_spec "$name" "$root" >"$root.spec"
    rpmbuild -bb --quiet --define "_topdir $work/rpmbuild" --define "_rpmdir $out" \
        --define '_rpmfilename %%{NAME}-%%{VERSION}-%%{RELEASE}.%%{ARCH}.rpm' "$root.spec"
}

# build_all FORMAT TOOL
build_all() {
    command -v "$2" >/dev/null || { echo "no .$1 packages were made, since $2 is not installed" >&2 && return; }
    for name in "${!summary[@]}"; do "build_$1" "$name"; done
}

build_all deb dpkg-deb
build_all rpm rpmbuild
tarball=muster-$version-linux-$architecture
for name in "${!summary[@]}"; do lay_out "$name" "$work/$tarball"; done
tar --create --gzip --owner=0 --group=0 --sort=name --file "$out/$tarball.tar.gz" -C "$work" "$tarball"
ls "$out"
