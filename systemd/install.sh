#!/usr/bin/env bash
# Installs or upgrades leafscout and its farm page as services, on JetPack 6 or 7, Raspberry Pi OS, Debian or Ubuntu.
# On a Jetson or a Pi, the system's OpenCV, numpy, TensorRT and picamera2 are used, and never changed.
set -euo pipefail
umask 022

here=$(cd "$(dirname "$0")" && pwd)
root=${DESTDIR:-} # Stands in for / in tests.
python=$root/usr/bin/python3
venv=$root/opt/leafscout/venv
link=$root/usr/local/bin/leafscout
units=$root/etc/systemd/system
services=(leafscout.service leafscout-farm.service)
settings=$root/etc/leafscout
state=$root/var/lib/leafscout
farm_state=$root/var/lib/leafscout-farm
cache=$root/var/cache/leafscout
release=$root/etc/nv_tegra_release
cuda=$root/usr/local/cuda

usage() {
    cat <<END
usage: sudo $0              install, or upgrade and keep the settings
       sudo $0 --uninstall  remove the program; keep the settings and the findings
       sudo $0 --purge      remove everything, unsent findings too
END
}

fail() {
    echo "install.sh: $*" >&2
    exit 1
}

# -I keeps root's own ~/.local and PYTHONPATH out of the answer: the service will not see them.
system_has() {
    "$python" -I -c "import $1" 2>/dev/null
}

# In a chroot, as when an image is prepared, there is no systemd to talk to.
is_booted() {
    [[ -d $root/run/systemd/system ]]
}

check_system() {
    [[ $(uname -m) =~ ^(aarch64|x86_64)$ ]] || fail "this needs a 64-bit operating system"
    if ! command -v apt-get >/dev/null || ! command -v systemctl >/dev/null; then
        fail "this needs apt and systemd; on other systems run 'pip install .'"
    fi
    if [[ -e $release ]]; then
        local major
        major=$(sed -n 's/^# R\([0-9]*\) .*/\1/p' "$release")
        ((${major:-0} >= 36)) || fail "Jetson Linux R$major is too old: flash JetPack 6 or 7"
        if ! system_has tensorrt || ! system_has cv2 || [[ ! -x $cuda/bin/nvcc ]]; then
            fail "JetPack's TensorRT, OpenCV or CUDA is missing: run 'sudo apt install nvidia-jetpack' first"
        fi
    fi
    [[ -x $python ]] || install_system_packages python3
    "$python" -c 'import sys; sys.exit(sys.version_info < (3, 10))' ||
        fail "Python 3.10 or newer is needed: upgrade the operating system"
}

# Asks apt only for what is absent, so that it upgrades nothing that is there.
install_system_packages() {
    local package missing=()
    for package; do
        [[ $(dpkg-query --show --showformat='${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
            missing+=("$package")
    done
    if ((${#missing[@]})); then
        apt-get update
        DEBIAN_FRONTEND=noninteractive apt-get install --yes --no-install-recommends "${missing[@]}"
    fi
}

# The system's OpenCV and picamera2 were compiled for its numpy. JetPack 6 has 1.21.5, which is too old
# for ONNX Runtime, so there the venv gets the last 1.x, which has the same binary interface.
numpy_requirement() {
    local version
    version=$("$python" -I -c 'import numpy; print(numpy.__version__)')
    case $version in
    1.2[0-3].*) echo "numpy>=1.24,<2" ;;
    *) echo "numpy==$version" ;;
    esac
}

install_program() {
    local requirements=("$(dirname "$here")[farm,mavlink]") sharing=(--system-site-packages)
    if [[ -e $release ]]; then
        install_system_packages python3-venv python3-numpy python3-dev build-essential
        requirements=("$(numpy_requirement)" "${requirements[@]}" "pycuda>=2024.1")
    elif grep -qs "Raspberry Pi" "$root/proc/device-tree/model"; then
        install_system_packages python3-venv python3-numpy python3-opencv python3-picamera2
        requirements=("$(numpy_requirement)" "${requirements[@]}")
    else # pip's OpenCV opens USB and network cameras, so nothing is needed of the system's.
        install_system_packages python3-venv
        sharing=()
    fi
    "$python" -m venv "${sharing[@]}" "$venv"
    "$venv/bin/python" -I -m pip install --upgrade pip
    # pycuda compiles, and finds CUDA by the first nvcc on the path.
    PATH=$cuda/bin:$PATH "$venv/bin/python" -I -m pip install "${requirements[@]}"
    "$venv/bin/python" -I -c 'import cv2, onnxruntime' ||
        fail "OpenCV and ONNX Runtime do not load together: '$venv/bin/leafscout doctor' says why"
    mkdir -p "$(dirname "$link")"
    ln -sfn "$venv/bin/leafscout" "$link"
}

# The settings may come to hold passwords. One that is there is kept.
add_private_file() {
    if [[ ! -e $settings/$1 ]]; then
        (umask 027 && cat >"$settings/$1")
        chown root:leafscout "$settings/$1"
    fi
}

install_service() {
    local group name
    getent passwd leafscout >/dev/null ||
        useradd --system --user-group --home-dir /var/lib/leafscout --shell /usr/sbin/nologin leafscout
    for group in video render dialout; do
        if getent group "$group" >/dev/null; then
            usermod --append --groups "$group" leafscout
        fi
    done
    # systemd would make these two at the first start, but `doctor` and `build` come before it.
    mkdir -p "$settings" "$state" "$cache"
    chown leafscout:leafscout "$state" "$cache"
    chmod 750 "$state"
    add_private_file leafscout.toml <"$here/leafscout.toml"
    add_private_file farm.toml <"$here/farm.toml"
    add_private_file token <<<"$(od -An -N8 -tx1 /dev/urandom | tr -d ' ')"
    for name in "${services[@]}"; do
        install -D -m 644 "$here/$name" "$units/$name"
    done
    if is_booted; then
        systemctl daemon-reload
        systemctl try-restart "${services[@]}"
    fi
    cat <<END

leafscout is installed. Next:
  sudoedit /etc/leafscout/leafscout.toml
  sudo -u leafscout leafscout doctor --config /etc/leafscout/leafscout.toml
  sudo systemctl enable --now leafscout
For the farm page and alerts, on one computer of the farm:
  sudoedit /etc/leafscout/farm.toml
  sudo systemctl enable --now leafscout-farm
END
}

uninstall() {
    local name
    for name in "${services[@]}"; do
        if [[ -e $units/$name ]]; then
            ! is_booted || systemctl stop "$name"
            systemctl disable "$name"
            rm "$units/$name"
            ! is_booted || systemctl daemon-reload
        fi
    done
    if [[ $(readlink "$link") == "$venv/bin/leafscout" ]]; then
        rm "$link"
    fi
    rm -rf "$venv" "$cache"
    rmdir "$(dirname "$venv")" 2>/dev/null || true
}

case "$*" in
"" | --uninstall | --purge) ;;
-h | --help) usage && exit ;;
*) usage >&2 && exit 2 ;;
esac
[[ $(id -u) == 0 ]] || fail "run this with sudo"

case "$*" in
"")
    check_system
    install_program
    install_service
    ;;
--uninstall)
    uninstall
    echo "leafscout is removed. Its settings and findings stay in /etc/leafscout and /var/lib/leafscout*."
    ;;
--purge)
    uninstall
    rm -rf "$settings" "$state" "$farm_state"
    if getent passwd leafscout >/dev/null; then
        userdel leafscout
    fi
    echo "leafscout is removed, with its settings and findings."
    ;;
esac
