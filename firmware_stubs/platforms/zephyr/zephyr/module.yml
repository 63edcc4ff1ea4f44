name: tosa-deploy
build:
  cmake: zephyr
  kconfig: zephyr/Kconfig
