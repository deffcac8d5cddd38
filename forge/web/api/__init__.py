"""What GitLab's and GitHub's APIs have in common."""
