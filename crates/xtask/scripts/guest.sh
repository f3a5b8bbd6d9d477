#!/usr/bin/env bash
# Usage: guest.sh CACHE_DIR --fetch | guest.sh CACHE_DIR TEST_PROGRAM ARGUMENT...
#
# Runs a test program as root in a virtual machine with no network, which has CUSE and two devices
# bound to vfio-pci, in groups 1 and 2. --fetch unpacks Debian's kernel and QEMU into CACHE_DIR, and
# installs nothing. The processor is emulated, so KVM is not needed.
set -euo pipefail

readonly cache=$1 program=$2
shift 2
readonly MODULES=(vfio_iommu_type1 vfio-pci cuse)
readonly PASSED='guest: the tests passed'

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

# QEMU and whichever of its dependencies this machine lacks.
qemu_packages() {
    apt-get --simulate --no-install-recommends install qemu-system-x86 |
        sed -nE 's/^Inst ([^ ]+) (\[[^]]*\] )?\(([^ ]+).*/\1=\3/p'
}

unpack_packages() {
    local kernel qemu packages archive
    # The machine's own package lists may be empty or stale.
    export APT_CONFIG=$scratch/apt.conf
    mkdir -p "$scratch/lists/partial"
    printf '%s "%s";\n' Dir::State::Lists "$scratch/lists" Dir::Cache "$scratch" \
        Acquire::Retries 3 APT::Sandbox::User "$(id -un)" >"$APT_CONFIG"
    apt-get -qq update
    qemu=$(qemu_packages)
    kernel=$(apt-cache depends linux-image-amd64 | sed -n 's/^ *Depends: //p')
    mapfile -t packages < <(grep . <<<"$qemu")
    (cd "$scratch" && apt-get -qq download "$kernel" busybox-static "${packages[@]}")
    rm -rf "$cache.partial"
    mkdir -p "$cache.partial"
    for archive in "$scratch"/*.deb; do dpkg-deb --extract "$archive" "$cache.partial"; done
    mv "$cache.partial" "$cache"
}

# Copies a kernel module and what it depends on.
add_module() {
    local file dependency
    file=$(find "$cache" -name "${1//[-_]/[-_]}.ko" -print -quit)
    for dependency in $(tr '\0' '\n' <"$file" | sed -n 's/^depends=//p' | tr , ' '); do
        add_module "$dependency"
    done
    [[ -e $root/modules/${file##*/} ]] || echo "insmod /modules/${file##*/}" >>"$root/modules/load"
    cp "$file" "$root/modules/"
}

if [[ $program == --fetch ]]; then
    [[ -d $cache ]] || unpack_packages
    exit
fi

readonly root=$scratch/root
mkdir -p "$root"/{bin,dev,etc,modules,proc,sys,tmp}
cp "$cache/bin/busybox" "$root/bin/"
strip -o "$root/bin/tests" "$program"
ldd "$program" | grep -o '/[^ ]*' | xargs cp --parents --dereference --target-directory="$root"
cc crates/fixtures/src/actor.c -pthread -ldl -o "$root/bin/actor"
for module in "${MODULES[@]}"; do add_module "$module"; done

cat >"$root/init" <<END
#!/bin/busybox sh
/bin/busybox --install -s /bin
mount -t devtmpfs dev /dev && mount -t proc proc /proc && mount -t sysfs sys /sys
. /modules/load
echo 1234 11e8 >/sys/bus/pci/drivers/vfio-pci/new_id
ACCEL_GUEST=1 ACCEL_ACTOR=/bin/actor tests --color=never $* && echo '$PASSED'
poweroff -f
END
chmod +x "$root/init"
(cd "$root" && find . | bin/busybox cpio -o -H newc 2>/dev/null) >"$scratch/initrd"

libraries=$cache/usr/lib/x86_64-linux-gnu
PATH=$cache/usr/bin:$PATH LD_LIBRARY_PATH=$libraries:$cache/lib/x86_64-linux-gnu \
    QEMU_MODULE_DIR=$libraries/qemu timeout 300 qemu-system-x86_64 \
    -L "$cache/usr/share/qemu" -L "$cache/usr/share/seabios" \
    -machine q35,accel=tcg -m 512 -nodefaults -nic none -display none -serial stdio -no-reboot \
    -device intel-iommu,intremap=on -device edu,addr=04.0 -device edu,addr=05.0 \
    -kernel "$cache"/boot/vmlinuz-* -initrd "$scratch/initrd" \
    -append 'console=ttyS0 intel_iommu=on quiet loglevel=1 panic=-1' </dev/null |
    tee "$scratch/console"
grep -qF "$PASSED" "$scratch/console"
