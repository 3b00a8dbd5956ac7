//! What is recorded for whom, and what fits.
