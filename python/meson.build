python = import('python').find_installation()
install_subdir(
  'hutch',
  install_dir: python.get_install_dir(pure: false),
  exclude_directories: '__pycache__',
  install_tag: 'python-runtime',
)
