# shellcheck shell=bash
# Finds, installs or fetches what the scripts need. Downloads go to a cache
# outside the checkout.

cache=${VRAMPOOL_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/vrampool}
PATH=$PATH:$cache/tools/bin

say() { printf '%s: %s\n' "${0##*/}" "$*" >&2; }
die() { say "$@"; exit 1; }
have() { command -v "$1" >/dev/null; }

# Installs Debian packages, where that needs no password.
apt_install() {
	local sudo=()
	have apt-get || return 1
	if [ "$(id -u)" != 0 ]; then
		sudo -n true 2>/dev/null || return 1
		sudo=(sudo -n)
	fi
	say "installing $*"
	"${sudo[@]}" apt-get update -qq >&2 || true
	"${sudo[@]}" env DEBIAN_FRONTEND=noninteractive \
		apt-get install -y -qq --no-install-recommends "$@" >/dev/null
}

# need COMMAND PACKAGE...: makes COMMAND available, or says how to.
need() {
	local command=$1
	shift
	have "$command" || apt_install "$@" ||
		die "$command is missing. On Debian or Ubuntu: sudo apt-get install $*"
}

# Runs pip in a private environment, whose programs are on the PATH.
tools_pip() {
	if [ ! -x "$cache/tools/bin/pip" ]; then
		need python3 python3
		python3 -m venv "$cache/tools" >/dev/null 2>&1 ||
			{ apt_install python3-venv && python3 -m venv "$cache/tools"; } ||
			{ say "Python's venv is missing. On Debian or Ubuntu: sudo apt-get install python3-venv"; return 1; }
	fi
	"$cache/tools/bin/pip" --quiet --disable-pip-version-check "$@" >&2
}

need_build_tools() {
	have "${CC:-cc}" || need cc gcc libc6-dev
	have ninja || apt_install ninja-build || tools_pip install ninja ||
		die "ninja is missing. Install it with: pip install ninja"
	have meson || apt_install meson || tools_pip install meson ||
		die "Meson is missing. Install it with: pip install meson"
}

# Prints the folder of an installed CUDA Toolkit of that major version.
toolkit_root() {
	local root nvcc
	nvcc=$(command -v nvcc) || nvcc=/nonexistent/bin/nvcc
	for root in "${CUDA_HOME:-}" "${CUDA_PATH:-}" "${nvcc%/bin/nvcc}" \
		/usr/local/cuda /usr/local/cuda-"$1"* /opt/cuda; do
		if grep -qs "^#define CUDA_VERSION $1" "$root/include/cuda.h" &&
			[ -e "$root/include/crt/host_config.h" ]; then
			echo "$root"
			return
		fi
	done
	return 1
}

# Unpacks NVIDIA's headers and runtime for a major version from PyPI.
fetch_cuda() {
	local major=$1 target=$2 work packages part
	case $major in
	12) packages=(nvidia-cuda-runtime-cu12==12.9.79 nvidia-cuda-nvcc-cu12==12.9.86) ;;
	13) packages=(nvidia-cuda-runtime==13.0.96 nvidia-cuda-crt==13.0.88) ;;
	esac
	say "fetching the CUDA $major headers: ${packages[*]}"
	mkdir -p "$cache" && work=$(mktemp -d "$cache/fetch.XXXXXX") || return 1
	if tools_pip install --no-deps --retries 1 --target "$work/wheels" "${packages[@]}"; then
		mkdir "$work/root"
		for part in "$work"/wheels/nvidia/*/{include,lib}; do
			[ ! -d "$part" ] || cp -R "$part" "$work/root/"
		done
		mv -T "$work/root" "$target" || true
	fi
	rm -rf "$work"
	[ -e "$target/include/cuda.h" ]
}

# Prints a folder with the headers of that major version, or fails.
cuda_root() {
	local cached=$cache/cuda-$1
	toolkit_root "$1" && return
	[ -e "$cached/include/cuda.h" ] || fetch_cuda "$1" "$cached" || return 1
	echo "$cached"
}

# need_python_tool COMMAND REQUIREMENT: the same as `need`, from PyPI.
need_python_tool() {
	have "$1" || tools_pip install "$2" ||
		die "$1 is missing. Install it with: pip install $2"
}

need_test_tools() {
	need pkg-config pkg-config
	pkg-config --exists cmocka || apt_install libcmocka-dev ||
		die "cmocka is missing. On Debian or Ubuntu: sudo apt-get install libcmocka-dev"
	need_python_tool pytest 'pytest>=7'
}

# The command reads JSON with yyjson. Where the system has none, its source
# comes from the wheel of its Python binding, as it does for `pip install`.
need_json_library() {
	local target=$cache/yyjson work
	[ ! -e "$target/yyjson.c" ] || return 0
	! pkg-config --atleast-version=0.8 yyjson 2>/dev/null || return 0
	say "fetching yyjson"
	mkdir -p "$cache" && work=$(mktemp -d "$cache/fetch.XXXXXX") || return 1
	if tools_pip install --no-deps --retries 1 --target "$work/wheel" yyjson==4.0.6; then
		mkdir "$work/source"
		cp "$work"/wheel/yyjson/yyjson.[ch] "$work/source/"
		mv -T "$work/source" "$target" || true
	fi
	rm -rf "$work"
	[ -e "$target/yyjson.c" ] ||
		die "yyjson is missing. Install its development package, or let pip reach PyPI."
}

# Prometheus's package starts a server, so it is unpacked and not installed.
need_promtool() {
	local work
	! have promtool || return 0
	say "fetching promtool"
	mkdir -p "$cache/tools/bin" && work=$(mktemp -d) || return 1
	chmod a+rwx "$work" # apt downloads as a user of its own.
	if (cd "$work" && { apt-get download -qq prometheus ||
		{ apt-get update -qq && apt-get download -qq prometheus; }; }) >&2; then
		dpkg-deb -x "$work"/prometheus_*.deb "$work/files"
		cp "$work/files/usr/bin/promtool" "$cache/tools/bin/"
	fi
	rm -rf "$work"
	have promtool || die "promtool is missing. It comes with Prometheus."
}
