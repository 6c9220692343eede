"""Four modular multiplications at once: Montgomery's for any odd moduli, and folding for special primes."""
