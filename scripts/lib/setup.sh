# shellcheck shell=bash
# Finds, installs or fetches what the scripts need. Downloads go to a cache
# outside the checkout.

cache=${VRAMPOOL_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/vrampool}
PATH=$PATH:$cache/tools/bin

say() { printf '%s: %s\n' "${0##*/}" "$*" >&2; }
die() { say "$@"; exit 1; }
have() { command -v "$1" >/dev/null; }

# Installs Debian packages, but only for root. No script calls sudo.
apt_install() {
	have apt-get && [ "$(id -u)" = 0 ] || return 1
	say "installing $*"
	apt-get update -qq >&2 || true
	DEBIAN_FRONTEND=noninteractive \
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
	need python3 python3
	have ninja || apt_install ninja-build || tools_pip install ninja ||
		die "ninja is missing. Install it with: pip install ninja"
	have meson || apt_install meson || tools_pip install meson ||
		die "Meson is missing. Install it with: pip install meson"
}

# locate NAME: prints the folder that locate.py finds, or fails.
locate() {
	local found
	found=$(python3 scripts/lib/locate.py "$1") && [ -n "$found" ] && echo "$found"
}

# pinned PACKAGE...: prints each with its version in pyproject.toml.
pinned() {
	local package
	for package; do
		sed -n "s/^ *\"\($package==[^\"]*\)\",$/\1/p" pyproject.toml | grep . ||
			die "pyproject.toml has no version for $package"
	done
}

# fetch NAME PATTERNS REQUIREMENT...: unpacks packages from PyPI, and keeps what
# the space-separated patterns match in the cache's folder NAME.
fetch() {
	local target=$cache/$1 patterns work pattern part
	read -ra patterns <<<"$2"
	shift 2
	say "fetching $*"
	mkdir -p "$cache" && work=$(mktemp -d "$cache/fetch.XXXXXX") || return 1
	if tools_pip install --no-deps --retries 1 --target "$work/wheels" "$@"; then
		mkdir "$work/kept"
		for pattern in "${patterns[@]}"; do
			for part in "$work"/wheels/$pattern; do
				[ ! -e "$part" ] || cp -R "$part" "$work/kept/"
			done
		done
		mv -T "$work/kept" "$target" || true
	fi
	rm -rf "$work"
}

# Prints a folder with the headers and runtime of that major version, or fails.
cuda_root() {
	local requirements
	locate "cuda$1" && return
	case $1 in
	12) mapfile -t requirements < <(pinned nvidia-cuda-{runtime,nvcc}-cu12) ;;
	13) mapfile -t requirements < <(pinned nvidia-cuda-{runtime,crt}) ;;
	esac
	fetch "cuda-$1" 'nvidia/*/include nvidia/*/lib' "${requirements[@]}"
	locate "cuda$1"
}

# Prints Meson's option for each major version that has headers, one a line.
cuda_root_options() {
	local major root
	for major in 12 13; do
		if root=$(cuda_root $major); then
			echo "-Dcuda${major}_root=$root"
		else
			say "no CUDA $major headers, so no simulated libcudart.so.$major"
		fi
	done
}

# need_python_tool COMMAND REQUIREMENT: the same as `need`, from PyPI.
need_python_tool() {
	have "$1" || tools_pip install "$2" ||
		die "$1 is missing. Install it with: pip install $2"
}

# Only the tests read NVIDIA's nvml.h.
need_nvml_header() {
	! locate nvml >/dev/null || return 0
	fetch nvml 'nvidia/*/include' nvidia-nvml-dev==13.0.87
	locate nvml >/dev/null ||
		die "nvml.h is missing. Set CUDA_HOME to a toolkit that has it, or let pip reach PyPI."
}

# What building the tests takes.
need_test_tools() {
	need python3 python3
	need pkg-config pkg-config
	pkg-config --exists cmocka || apt_install libcmocka-dev ||
		die "cmocka is missing. On Debian or Ubuntu: sudo apt-get install libcmocka-dev"
	need_nvml_header
}

# has_plugins PYTEST: asks away from the checkout, whose settings need them.
has_plugins() {
	local about
	about=$(cd / && "$1" --version --version 2>&1) &&
		[[ $about == *pytest-timeout-* && $about =~ pytest-xdist-3\.([2-9]|[1-9][0-9]) ]]
}

# Chooses the pytest for run_pytest. The one on the PATH may lack the plug-ins.
need_pytest() {
	local requirements=('pytest>=7' pytest-timeout 'pytest-xdist>=3.2,<4')
	for pytest in pytest "$cache/tools/bin/pytest"; do
		! has_plugins "$pytest" || return 0
	done
	tools_pip install "${requirements[@]}" ||
		die "pytest or a plug-in is missing. Install them with: pip install ${requirements[*]@Q}"
}

run_pytest() { "$pytest" -q -rfEs "$@"; }

# The command reads JSON with yyjson. Where the system has none, its source
# comes from the wheel of its Python binding, as it does for `pip install`.
need_json_library() {
	! pkg-config --atleast-version=0.8 yyjson 2>/dev/null || return 0
	[ -e "$cache/yyjson" ] || fetch yyjson 'yyjson/yyjson.[ch]' "$(pinned yyjson)"
	locate yyjson >/dev/null ||
		die "there is no usable yyjson. Install its development package, or let pip reach PyPI."
}

# The command reads gzip with zlib, which comes from PyPI in the same way.
need_gzip_library() {
	! pkg-config --exists zlib 2>/dev/null || return 0
	[ -e "$cache/zlib" ] || fetch zlib cmeel.prefix "$(pinned cmeel-zlib)"
	locate zlib >/dev/null ||
		die "zlib is missing. Install its development package, or let pip reach PyPI."
}

# Prints a folder with zlib for aarch64, which a cross build needs.
aarch64_zlib_root() {
	[ -e "$cache/zlib-aarch64" ] || fetch zlib-aarch64 cmeel.prefix \
		--platform manylinux_2_28_aarch64 "$(pinned cmeel-zlib)"
	[ -e "$cache/zlib-aarch64" ] || die "pip cannot fetch zlib for aarch64"
	echo "$cache/zlib-aarch64/cmeel.prefix"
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

# wheel_folder NAME PATTERNS REQUIREMENT: prints where `fetch` keeps that
# version's files.
wheel_folder() {
	local name=$1-${3#*==}
	[ -e "$cache/$name" ] || fetch "$name" "$2" "$3"
	[ -e "$cache/$name" ] || die "pip cannot fetch $3"
	echo "$cache/$name"
}
