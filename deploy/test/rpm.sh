# shellcheck shell=bash
# The end of production.sh: a further machine runs all four programs from RPMs.
# shellcheck disable=SC2016 # scripts in single quotes are expanded on the machine that runs them
boot red
reloads_before=$(reloads)
services='muster-agent muster-aggregator'
processes="systemctl show --value -p MainPID $services | xargs"

# These are the features of rpm 4.14 that a package may ask for.
quietly red 'for package in dist/*.rpm; do
        [[ $(rpm -qp --qf "%{PAYLOADFORMAT} %{PAYLOADCOMPRESSOR} %{FILEDIGESTALGO}" "$package") == "cpio gzip 8" ]]
        rpm -qp --requires "$package" >requires.txt
        ! grep ^rpmlib requires.txt | grep -Ev "CompressedFileNames|FileDigests|PayloadFilesHavePrefix" || exit 1
        newest=$(rpm2cpio "$package" | grep -aoE "GLIBC_2\.[0-9]+" | sort -V | tail -n 1)
        grep -F "libc.so.6($newest)" requires.txt
    done'
pass 'each RPM suits RHEL 8, and requires the glibc that its program needs'

# rpm knows nothing of the libraries that dpkg installed here.
refused red 'libc.so.6' 'rpm -i dist/*.rpm'
quietly red 'rpm -i --nodeps dist/*.rpm; rpm -V --nodeps -a; getent passwd muster
    ! pgrep muster && [[ $(stat -c %a /etc/muster/*.env | sort -u) == 600 && $(rpm -qac | wc -l) == 3 ]]'
quietly red "install -m 644 db.crt /etc/muster
    echo 'MUSTER_DATABASE_URL=postgres://muster@hub/muster?sslrootcert=/etc/muster/db.crt' >>/etc/muster/aggregator.env
    echo MUSTER_AGGREGATOR=https://localhost:7447 >>/etc/muster/agent.env
    muster-agent join https://hub:7447 --token-file join.token
    systemctl enable --no-reload --now $services muster-lldp; systemctl stop muster-lldp"
attached red
kept='sha256sum /etc/muster/*.env /var/lib/muster-agent/identity.pem; muster get node red -o jsonpath={.uid}'
kept_at_first=$(on red "$kept")
pass 'RPMs start nothing, and give a working agent and aggregator'

read -ra before < <(on red "$processes")
quietly red 'rpm -U --nodeps new/*.rpm; ! systemctl is-active muster-lldp muster-checks muster-kube'
attached red
read -ra after < <(on red "$processes")
[[ ${after[0]} != "${before[0]}" && ${after[1]} != "${before[1]}" && $(on red "$kept") == "$kept_at_first" ]]
pass 'an upgrade of RPMs restarts only what ran, and keeps the settings and the key'

quietly red 'rpm -e $(rpm -qa); ! pgrep muster && ! ls -d /usr/{bin,share,lib,lib/systemd/system}/muster* 2>/dev/null | grep .'
quietly red 'rpm -i --nodeps new/*.rpm'
attached red
[[ $(on red "$kept") == "$kept_at_first" && $(reloads) == "$reloads_before" ]]
pass 'RPMs leave on removal what a reinstall needs, and never reload systemd'
