//! Amounts of CPU, memory and other resources.

use super::Text;

/// CPU in thousandths of a core and all else in whole units, as the scheduler counts them.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub(crate) struct Resources {
    pub(crate) cpu: i64,
    pub(crate) memory: i64,
    pub(crate) pods: i64,
    /// All other resources, sorted by name.
    others: Vec<(Text, i64)>,
}

impl Resources {
    pub(crate) fn get(&self, name: &str) -> i64 {
        match name {
            "cpu" => self.cpu,
            "memory" => self.memory,
            "pods" => self.pods,
            _ => self
                .others
                .iter()
                .find(|(known, _)| &**known == name)
                .map_or(0, |(_, amount)| *amount),
        }
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = (&str, i64)> {
        let others = self.others.iter().map(|(name, amount)| (&**name, *amount));
        [("cpu", self.cpu), ("memory", self.memory), ("pods", self.pods)].into_iter().chain(others)
    }

    pub(crate) fn set(&mut self, name: Text, amount: i64) {
        match &*name {
            "cpu" => self.cpu = amount,
            "memory" => self.memory = amount,
            "pods" => self.pods = amount,
            _ => match self.others.binary_search_by(|(known, _)| known.cmp(&name)) {
                Ok(index) => self.others[index].1 = amount,
                Err(index) => self.others.insert(index, (name, amount)),
            },
        }
    }

    pub(crate) fn add(&mut self, other: &Self) {
        self.combine(other, i64::saturating_add);
    }

    pub(crate) fn subtract(&mut self, other: &Self) {
        self.combine(other, i64::saturating_sub);
    }

    /// Raises each amount to at least that of `other`.
    pub(crate) fn raise_to(&mut self, other: &Self) {
        self.combine(other, i64::max);
    }

    pub(crate) fn raise_to_zero(&mut self) {
        let others = self.others.iter_mut().map(|(_, amount)| amount);
        for amount in others.chain([&mut self.cpu, &mut self.memory, &mut self.pods]) {
            *amount = (*amount).max(0);
        }
    }

    pub(crate) fn covers(&self, requests: &Self) -> bool {
        requests.cpu <= self.cpu
            && requests.memory <= self.memory
            && requests.pods <= self.pods
            && requests.others.iter().all(|(name, amount)| *amount <= self.get(name))
    }

    /// Whether any amount is below zero.
    pub(crate) fn is_overdrawn(&self) -> bool {
        self.cpu.min(self.memory).min(self.pods) < 0
            || self.others.iter().any(|(_, amount)| *amount < 0)
    }

    fn combine(&mut self, other: &Self, operation: fn(i64, i64) -> i64) {
        self.cpu = operation(self.cpu, other.cpu);
        self.memory = operation(self.memory, other.memory);
        self.pods = operation(self.pods, other.pods);
        for (name, amount) in &other.others {
            self.set(name.clone(), operation(self.get(name), *amount));
        }
    }
}

impl FromIterator<(Text, i64)> for Resources {
    fn from_iter<I: IntoIterator<Item = (Text, i64)>>(amounts: I) -> Self {
        let mut resources = Self::default();
        for (name, amount) in amounts {
            resources.set(name, amount);
        }
        resources
    }
}
