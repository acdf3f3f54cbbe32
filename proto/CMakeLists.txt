set(checksum_paths baseline)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  list(APPEND checksum_paths avx2 avx512)
endif()
set(avx2_flags -mavx2)
set(avx512_flags -mavx512f)

add_layer(proto_base base PUBLIC PkgConfig::JANSSON PRIVATE PkgConfig::MSGPACK PkgConfig::UTF8PROC m)
add_layer(proto_wire wire PUBLIC proto_base)
add_layer(proto_record record PUBLIC proto_base PRIVATE PkgConfig::ZSTD m)
# At -O2, GCC vectorises none of their loops.
set_source_files_properties(record/coding/segment_read.c record/coding/segment_write.c PROPERTIES COMPILE_OPTIONS -O3)

foreach(path IN LISTS checksum_paths)
  add_library(checksum_${path} OBJECT base/checksum_path.c)
  target_compile_definitions(checksum_${path} PRIVATE CHECKSUM_PATH=checksum_path_${path})
  target_compile_options(checksum_${path} PRIVATE ${${path}_flags})
  target_include_directories(checksum_${path} SYSTEM PRIVATE ${XXHASH_INCLUDE_DIRS})
  target_sources(proto_base PRIVATE $<TARGET_OBJECTS:checksum_${path}>)
endforeach()
# A wheel's prefix is a temporary folder, in which anyone could later put a program.
if(NOT SKBUILD)
  set_source_files_properties(base/files.c PROPERTIES COMPILE_DEFINITIONS PHONOCACHE_BINDIR="${CMAKE_INSTALL_FULL_BINDIR}")
endif()
