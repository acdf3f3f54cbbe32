# auditwheel would move a program that needs a bundled library out of bin/, behind a Python script. With the
# archives linked in, --as-needed drops the shared libraries, and only the extension is left for it to repair.
function(link_statically program)
  foreach(library IN LISTS ARGN)
    list(TRANSFORM ${library}_LIBRARIES PREPEND lib OUTPUT_VARIABLE stems)
    list(GET stems 0 stem)
    find_library(${library}_ARCHIVE NAMES ${stem}.a ${stem}_a.a REQUIRED)
    target_link_options(${program} PRIVATE "SHELL:-Wl,--whole-archive ${${library}_ARCHIVE} -Wl,--no-whole-archive")
  endforeach()
endfunction()

link_statically(phonocached LIBUV LMDB MSGPACK JANSSON ZSTD)
link_statically(phonocache MSGPACK JANSSON UTF8PROC ZLIB ZSTD)
if(ESPEAK_FOUND)
  link_statically(phonocache-espeak MSGPACK JANSSON UTF8PROC)
endif()

foreach(packages "libuv1-dev" "liblmdb-dev" "libmsgpack-c-dev;libmsgpack-dev" "libjansson-dev" "libxxhash-dev"
                 "libutf8proc-dev" "zlib1g-dev" "libzstd-dev")
  list(GET packages 0 name)
  list(TRANSFORM packages PREPEND /usr/share/doc/)
  find_file(${name}_notice copyright PATHS ${packages} NO_DEFAULT_PATH REQUIRED)
  file(REAL_PATH ${${name}_notice} notice)
  string(REGEX REPLACE "(1|1g)?-dev$" "" name ${name})
  install(FILES ${notice} DESTINATION ${SKBUILD_METADATA_DIR}/licenses RENAME ${name}.txt)
endforeach()
