"""What the X25519 kernels share, whatever their limbs."""
