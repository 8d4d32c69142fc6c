cmocka = dependency('cmocka', required: false)
if cmocka.found()
  subdir('unit')
  subdir('probe')
endif
subdir('fuzz')
