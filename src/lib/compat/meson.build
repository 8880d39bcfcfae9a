# One build of the preloaded library loads on glibc 2.28 and later.
#
# glibc 2.34 moved threads and dlopen into libc, under new symbol versions. The
# library is linked to stand-ins for the old libpthread and libdl, so it asks
# for the old versions from the old files, which every later glibc still serves.
# The stand-ins' file names differ from their SONAMEs: they are never loaded.
compat_sources = []
compat_link_args = []
compat_depends = []

glibc_minor = cc.get_define('__GLIBC_MINOR__', prefix: '#include <features.h>')
# A sanitizer's runtime is tied to the glibc that it was built for.
if (glibc_minor != '' and glibc_minor.to_int() > 28 and
    get_option('b_sanitize') == 'none')
  versions = meson.current_source_dir() / host_machine.cpu_family() + '.map'
  foreach name, soname : {'pthread': 'libpthread.so.0', 'dl': 'libdl.so.2'}
    stand_in = shared_module('old_' + name, 'old_@0@.c'.format(name),
      link_args: ['-Wl,-soname,' + soname, '-Wl,--version-script=' + versions],
      link_depends: versions,
    )
    compat_depends += stand_in
    compat_link_args += [
      '-Wl,--push-state,--no-as-needed,@0@,--pop-state'.format(
        stand_in.full_path()),
    ]
  endforeach
  compat_sources = files('renamed.c')
endif
