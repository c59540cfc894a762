//! The index of an instance type in its table, and sets of such indexes.

use fixedbitset::FixedBitSet;

index_vec::define_index_type! {
    /// An index into the rows of one [`TypeTable`](super::TypeTable).
    pub(crate) struct InstanceTypeIndex = usize;
}

/// A set of the instance types of one table, with one bit for each.
#[derive(Debug, Clone)]
pub(crate) struct TypeSet(FixedBitSet);

impl TypeSet {
    pub(super) fn none(type_count: usize) -> Self {
        Self(FixedBitSet::with_capacity(type_count))
    }

    pub(super) fn all(type_count: usize) -> Self {
        let mut all = Self::none(type_count);
        all.0.insert_range(..);
        all
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_clear()
    }

    pub(crate) fn contains(&self, type_index: InstanceTypeIndex) -> bool {
        self.0.contains(type_index.index())
    }

    pub(crate) fn iter(&self) -> impl Iterator<Item = InstanceTypeIndex> {
        self.0.ones().map(InstanceTypeIndex::new)
    }

    /// Adds a type, and returns whether it is new to the set.
    pub(crate) fn insert(&mut self, type_index: InstanceTypeIndex) -> bool {
        !self.0.put(type_index.index())
    }

    pub(crate) fn remove(&mut self, type_index: InstanceTypeIndex) {
        self.0.remove(type_index.index());
    }

    pub(super) fn set(&mut self, type_index: InstanceTypeIndex, is_member: bool) {
        self.0.set(type_index.index(), is_member);
    }

    pub(super) fn clear(&mut self) {
        self.0.clear();
    }

    pub(crate) fn intersect_with(&mut self, other: &Self) {
        self.0.intersect_with(&other.0);
    }

    pub(crate) fn union_with(&mut self, other: &Self) {
        self.0.union_with(&other.0);
    }

    pub(crate) fn difference_with(&mut self, other: &Self) {
        self.0.difference_with(&other.0);
    }
}

impl Extend<InstanceTypeIndex> for TypeSet {
    fn extend<I: IntoIterator<Item = InstanceTypeIndex>>(&mut self, indexes: I) {
        self.0.extend(indexes.into_iter().map(InstanceTypeIndex::index));
    }
}
