//! Random tests are seeded. `STAGEKEEP_TEST_SEED` picks other cases, and `STAGEKEEP_TEST_EFFORT` that many times more.

use rand::SeedableRng;
use rand::rngs::ChaCha20Rng;

pub fn setting(name: &str) -> Option<u64> {
    std::env::var(name).ok().map(|text| text.parse().unwrap())
}

fn seed() -> u64 {
    setting("STAGEKEEP_TEST_SEED").unwrap_or(1)
}

/// For cases that each have a seed of their own, and so can be run again alone.
pub fn seeds(count: u64) -> Vec<u64> {
    (0..count).map(|number| seed().wrapping_mul(1_000_000).wrapping_add(number)).collect()
}

pub fn chance() -> ChaCha20Rng {
    ChaCha20Rng::seed_from_u64(seed())
}

pub fn rounds(usual: u64) -> u64 {
    usual * setting("STAGEKEEP_TEST_EFFORT").unwrap_or(1)
}
