//! Random tests are seeded. `STAGEKEEP_TEST_SEED` picks other cases, and `STAGEKEEP_TEST_EFFORT` that many times more.

use rand::SeedableRng;
use rand::rngs::ChaCha20Rng;

fn setting(name: &str) -> u64 {
    std::env::var(name).map_or(1, |text| text.parse().unwrap())
}

pub fn chance() -> ChaCha20Rng {
    ChaCha20Rng::seed_from_u64(setting("STAGEKEEP_TEST_SEED"))
}

pub fn rounds(usual: u64) -> u64 {
    usual * setting("STAGEKEEP_TEST_EFFORT")
}
