//! Bounds the work that rules do for one node. Work is counted, never timed, so that a rule fails
//! or passes alike on every aggregator.

const STEPS_PER_RULE: usize = 200_000;
const STEPS_PER_NODE: usize = 1_000_000;
/// What a rule gets even after others used up the node's steps, so that they cannot starve it.
const ASSURED_STEPS: usize = 5_000;
const BYTES_PER_STEP: usize = 16;
const ITEMS_PER_STEP: usize = 4;

/// Why a rule failed on a node.
pub type Failure = String;

pub struct Budget {
    node: usize,
    rule: usize,
}

impl Default for Budget {
    fn default() -> Self {
        Self { node: STEPS_PER_NODE - STEPS_PER_RULE, rule: STEPS_PER_RULE }
    }
}

impl Budget {
    pub fn start_rule(&mut self) {
        let left = self.node + self.rule;
        self.rule = left.clamp(ASSURED_STEPS, STEPS_PER_RULE);
        self.node = left.saturating_sub(self.rule);
    }

    pub fn spend(&mut self, steps: usize) -> Result<(), Failure> {
        self.rule = self.rule.checked_sub(steps).ok_or_else(|| {
            format!(
                "too much work: the limit is {STEPS_PER_RULE} steps for a rule, \
                 and {STEPS_PER_NODE} for all rules on a node"
            )
        })?;
        Ok(())
    }

    /// Pays for reading or making text, which also bounds memory.
    pub fn spend_bytes(&mut self, bytes: usize) -> Result<(), Failure> {
        self.spend(bytes / BYTES_PER_STEP)
    }

    /// Pays for reading or making the items of a list.
    pub fn spend_items(&mut self, items: usize) -> Result<(), Failure> {
        self.spend(items / ITEMS_PER_STEP)
    }
}
