# shellcheck shell=bash
# Installs the real frameworks' CUDA wheels from PyPI. Each has an environment
# of its own under the cache, since they want different NVIDIA libraries.
# Source setup.sh first.

# shellcheck disable=SC2154 # setup.sh sets it.
frameworks_folder=$cache/frameworks

framework_requirements() {
	case $1 in
	torch) echo torch==2.16.0 transformers==5.27.1 numpy==2.4.6 ;;
	torch-2.11) echo torch==2.11.0 transformers==5.17.0 numpy==2.4.6 ;;
	torch-2.*.*) echo "torch==${1#torch-}" numpy==2.4.6 ;;
	tensorflow) echo 'tensorflow[and-cuda]==2.22.0' keras==3.16.0 ;;
	jax) echo 'jax[cuda12]==0.10.2' ;;
	# Later wheels have NVIDIA's runtime linked in, which needs a real driver.
	cupy) echo cupy-cuda12x==12.3.0 numpy==1.26.4 ;;
	nvitop) echo nvitop==1.7.2 nvidia-ml-py==13.615.71 ;;
	jupyter) echo ipykernel==7.4.0 jupyter_client==8.10.0 ;;
	*) return 1 ;;
	esac
}

# need_framework NAME: leaves $frameworks_folder/NAME/bin/python.
need_framework() {
	local folder=$frameworks_folder/$1 wanted requirements
	wanted=$(framework_requirements "$1") || die "$1 is not a known framework"
	# torch.compile builds an extension module.
	need python3-config python3-dev
	# The list is written last, so an interrupted install starts again.
	[ "$(cat "$folder/installed" 2>/dev/null)" != "$wanted" ] || return 0

	say "installing $wanted (up to 6 GB) in $folder"
	read -ra requirements <<<"$wanted"
	need python3 python3
	python3 -m venv --clear "$folder" >/dev/null 2>&1 ||
		{ apt_install python3-venv && python3 -m venv --clear "$folder"; } ||
		die "Python's venv is missing. On Debian or Ubuntu: sudo apt-get install python3-venv"
	"$folder/bin/pip" install --quiet --disable-pip-version-check \
		--no-cache-dir "${requirements[@]}" >&2 ||
		die "pip cannot install $wanted"
	echo "$wanted" >"$folder/installed"
}
