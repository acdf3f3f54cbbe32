configure_file(phonocache.service.in phonocache.service @ONLY)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/phonocache.service phonocache.socket DESTINATION lib/systemd/system)
install(FILES sysusers.conf DESTINATION lib/sysusers.d RENAME phonocache.conf)
