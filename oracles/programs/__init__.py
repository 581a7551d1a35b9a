"""Random BUGS programs, on which the compiler is compared with the scalar interpreter and with JAGS."""
