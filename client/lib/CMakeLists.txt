# The programs and the Python extension link this, so that each is whole by itself.
add_layer(client . HIDDEN PUBLIC proto_json proto_system Threads::Threads PRIVATE client_remote proto_record proto_wire)
target_include_directories(client PUBLIC ../include)
# At -O2, GCC vectorises none of their loops.
set_source_files_properties(batch/cast.c batch/column_fill.c PROPERTIES COMPILE_OPTIONS "-O3;-fno-trapping-math")

if(SKBUILD)
  return()
endif()

# Both installed libraries come from one object in which everything but pc_* is local. Names such as
# buffer_append would otherwise clash with a program's own when it links statically.
set(object ${CMAKE_CURRENT_BINARY_DIR}/phonocache.o)
set(below client_remote client_interpreter proto_fetched proto_record proto_wire proto_json proto_system proto_base)
list(TRANSFORM below REPLACE ".+" "$<TARGET_FILE:\\0>" OUTPUT_VARIABLE archives)
add_custom_command(
  OUTPUT ${object}
  COMMAND ${CMAKE_LINKER} -r --whole-archive $<TARGET_FILE:client> --no-whole-archive ${archives} -o ${object}
  COMMAND ${CMAKE_OBJCOPY} --localize-hidden ${object}
  DEPENDS client ${below})
add_custom_target(phonocache_object DEPENDS ${object})

foreach(kind SHARED STATIC)
  string(TOLOWER ${kind} name)
  add_library(phonocache_${name} ${kind} ${object})
  add_dependencies(phonocache_${name} phonocache_object)
  target_include_directories(phonocache_${name} INTERFACE $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/../include>
                                                          $<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>)
  target_link_libraries(phonocache_${name} PRIVATE ${MSGPACK_LINK_LIBRARIES} ${JANSSON_LINK_LIBRARIES} ${ZSTD_LINK_LIBRARIES}
                                                   ${UTF8PROC_LINK_LIBRARIES} m pthread)
  set_target_properties(phonocache_${name} PROPERTIES OUTPUT_NAME phonocache LINKER_LANGUAGE C)
endforeach()
set_target_properties(phonocache_shared PROPERTIES EXPORT_NAME phonocache VERSION 1.${PROJECT_VERSION} SOVERSION 1)

include(CMakePackageConfigHelpers)
set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/phonocache)
write_basic_package_version_file(phonocache-config-version.cmake COMPATIBILITY AnyNewerVersion)
file(RELATIVE_PATH pc_to_include ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig ${CMAKE_INSTALL_FULL_INCLUDEDIR})
configure_file(phonocache.pc.in phonocache.pc @ONLY)

install(TARGETS phonocache_shared phonocache_static EXPORT phonocache)
install(EXPORT phonocache NAMESPACE phonocache:: FILE phonocache-config.cmake DESTINATION ${package_dir})
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/phonocache-config-version.cmake DESTINATION ${package_dir})
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/phonocache.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
install(FILES ../include/phonocache.h TYPE INCLUDE)
