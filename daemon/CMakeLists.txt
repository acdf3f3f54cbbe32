add_layer(daemon_log log PUBLIC proto)
add_layer(daemon_store store PUBLIC daemon_log PRIVATE PkgConfig::LMDB Threads::Threads)
add_layer(daemon_core core PUBLIC daemon_store)
add_layer(daemon_net net PUBLIC daemon_core PRIVATE PkgConfig::LIBUV)

file(GLOB sources CONFIGURE_DEPENDS *.c)
add_executable(phonocached ${sources})
target_link_libraries(phonocached PRIVATE daemon_net)
install(TARGETS phonocached DESTINATION ${program_dir})
