#!/usr/bin/env bash
# Packs the programs in PROGRAMS as Debian packages and as one tarball, in OUT.
# Usage: package.sh PROGRAMS OUT [DEBIAN_REVISION]
set -euo pipefail
umask 022

programs=$(realpath "$1")
mkdir -p "$2"
out=$(realpath "$2")
cd "$(dirname "$0")"
version=$("$programs/muster" --version | cut -d' ' -f2)
debian_version=$version-${3:-1}
architecture=$(dpkg --print-architecture)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

declare -A summary=(
    [muster]='query and edit a Muster fleet'
    [muster-agent]="report this machine's hardware to Muster"
    [muster-aggregator]='store hardware inventories, derive labels and answer placement queries'
    [muster-kube]="write Muster's labels and taints to Kubernetes Nodes"
)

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

build_deb() {
    local name=$1 root=$work/$1 glibc
    # Help shows the values of variables, and this machine's must not reach the manual.
    (unset "${!MUSTER_@}" && lay_out "$name" "$root/usr")
    mkdir "$root/DEBIAN"
    glibc=$(grep -aoE 'GLIBC_2\.[0-9]+' "$programs/$name" | sort -V | tail -n 1)
    cat >"$root/DEBIAN/control" <<END
Package: $name
Version: $debian_version
Architecture: $architecture
Maintainer: The Muster project
Installed-Size: $(du -sk "$root" | cut -f1)
Depends: libc6 (>= ${glibc#GLIBC_}), libgcc-s1
Section: admin
Priority: optional
Description: ${summary[$name]}
END
    if [[ $name != muster ]]; then
        local settings=/etc/muster/${name#muster-}.env
        # The postinst puts the units in place.
        find "$root/usr/lib" -type f -exec sed -i 's|/usr/local/|/usr/|' {} +
        mv "$root"/usr/lib/systemd/system/*.service "$root/usr/share/muster/"
        find "$root/usr/lib" -type d -empty -delete
        install -D -m 600 "systemd/${name#muster-}.env" "$root$settings"
        echo "$settings" >"$root/DEBIAN/conffiles"
        if [[ $name == muster-agent ]]; then
            install -d "$root/etc/muster/checks.d"
            echo 'Suggests: smartmontools, ipmitool' >>"$root/DEBIAN/control"
        fi
        install -t "$root/DEBIAN" debian/{preinst,postinst,prerm,postrm}
    fi
    dpkg-deb --root-owner-group --build "$root" "$out/${name}_${debian_version}_$architecture.deb" >/dev/null
}

tarball=muster-$version-linux-$architecture
for name in "${!summary[@]}"; do
    build_deb "$name"
    (unset "${!MUSTER_@}" && lay_out "$name" "$work/$tarball")
done
tar --create --gzip --owner=0 --group=0 --sort=name --file "$out/$tarball.tar.gz" -C "$work" "$tarball"
ls "$out"
