from tosa_deploy.cli import run_process

run_process()
