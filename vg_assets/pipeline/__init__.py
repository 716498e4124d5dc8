"""What drives the stages: a build, and the commands that plan or check one."""
