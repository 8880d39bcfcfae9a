# shellcheck shell=bash
# Sets up the benchmark's own Meson project. Source setup.sh first.

# configure_bench BUILD CUDA13_ROOT [MESON_OPTION...]: leaves BUILD/bench, where
# BUILD is the absolute path of a finished build.
configure_bench() {
	local folder=$1/bench options=("-Dpool_build=$1" "-Dcuda13_root=$2" "${@:3}")
	have "${CXX:-c++}" || need c++ g++
	if [ -e "$folder/build.ninja" ]; then
		meson configure "$folder" "${options[@]}" >&2
	else
		meson setup "$folder" tests/bench "${options[@]}" >&2
	fi
}
