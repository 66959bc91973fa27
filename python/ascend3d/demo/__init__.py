"""What `ascend3d demo` computes and draws."""
