configure_file(phonocache.service.in phonocache.service @ONLY)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/phonocache.service phonocache.socket DESTINATION lib/systemd/system)
install(FILES sysusers.conf DESTINATION lib/sysusers.d RENAME phonocache.conf)

# share/ is searched under /usr, /usr/local and ~/.local alike; lib/ is not searched under ~/.local.
configure_file(user/phonocache.service.in user/phonocache.service @ONLY)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/user/phonocache.service user/phonocache.socket
        DESTINATION share/systemd/user)
