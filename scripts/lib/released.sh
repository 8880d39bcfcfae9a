# shellcheck shell=bash
# Builds the library of the first release, which today's must work beside.
# Source setup.sh first.

released_commit=25a4d6743dfad8bc8593766e512a866d44333cd3

# build_released FOLDER: leaves FOLDER/build/libvrampool.so.
build_released() {
	local roots
	mapfile -t roots < <(cuda_root_options)
	git archive "$released_commit" | tar -x -C "$1" &&
		meson setup "$1/build" "$1" -Dtests=disabled "${roots[@]}" &&
		ninja -C "$1/build" libvrampool.so
}

# Prints the library's path, or nothing if the checkout lacks the commit.
released_library() {
	# shellcheck disable=SC2154 # setup.sh sets it.
	local library=$cache/released-${released_commit:0:7}/libvrampool.so work
	if [ ! -e "$library" ]; then
		need git git
		if ! git cat-file -e "$released_commit^{commit}"; then
			say "NOT TESTED: this checkout lacks commit ${released_commit:0:7}. Run: git fetch --unshallow"
			return
		fi
		say "building the library of ${released_commit:0:7}"
		mkdir -p "${library%/*}" && work=$(mktemp -d "$cache/build.XXXXXX") || return 1
		if build_released "$work" >"$work/log" 2>&1; then
			mv "$work/build/libvrampool.so" "$library"
		else
			cat "$work/log" >&2
		fi
		rm -rf "$work"
		[ -e "$library" ] || die "cannot build ${released_commit:0:7}"
	fi
	realpath "$library"
}
