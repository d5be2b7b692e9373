//! Enforces the `memory` limit.

use wasmtime::ResourceLimiter;

use stagekeep_tree::policy::{Breach, Limit};

/// Each memory reserves gigabytes of address space, whatever its size. Real stages have one or two.
const MAX_MEMORIES: usize = 32;
const MAX_INSTANCES_OR_TABLES: usize = 1000;

/// The bytes that an instance may still allocate, for all its memories and tables together. Wasmtime's own limit
/// applies to each memory separately.
pub struct MemoryTotal {
    left: u64,
}

impl MemoryTotal {
    pub fn new(limit: u64) -> Self {
        Self { left: limit }
    }

    pub fn take(&mut self, bytes: u64) -> Result<(), Breach> {
        self.left = self.left.checked_sub(bytes).ok_or(Breach(Limit::Memory))?;
        Ok(())
    }

    pub fn give_back(&mut self, bytes: u64) {
        self.left += bytes;
    }

    /// Decides whether a memory or table may grow. Past the limit it traps, and doesn't just fail the allocation, so
    /// that the error can name the limit.
    fn grow(
        &mut self,
        current: usize,
        desired: usize,
        maximum: Option<usize>,
        unit: usize,
    ) -> wasmtime::Result<bool> {
        if maximum.is_some_and(|maximum| desired > maximum) {
            return Ok(false);
        }
        let more = desired.saturating_sub(current).saturating_mul(unit);
        self.take(more as u64)?;
        Ok(true)
    }
}

impl ResourceLimiter for MemoryTotal {
    fn memory_growing(
        &mut self,
        current: usize,
        desired: usize,
        maximum: Option<usize>,
    ) -> wasmtime::Result<bool> {
        self.grow(current, desired, maximum, 1)
    }

    fn table_growing(
        &mut self,
        current: usize,
        desired: usize,
        maximum: Option<usize>,
    ) -> wasmtime::Result<bool> {
        self.grow(current, desired, maximum, size_of::<usize>())
    }

    fn memories(&self) -> usize {
        MAX_MEMORIES
    }

    fn instances(&self) -> usize {
        MAX_INSTANCES_OR_TABLES
    }

    fn tables(&self) -> usize {
        MAX_INSTANCES_OR_TABLES
    }
}
