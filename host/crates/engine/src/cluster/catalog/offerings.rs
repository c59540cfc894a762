//! Sets of offerings, as bits.
//!
//! Each zone has three bits in a row, one for each [`CapacityType`] in that type's order.

use std::ops::{BitAnd, BitOr, Not};

use super::CapacityType;

/// A zone, by its index in the catalog, together with a capacity type.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct OfferingId(u8);

impl OfferingId {
    pub(crate) fn new(zone: usize, capacity_type: CapacityType) -> Self {
        Self((zone * 3 + capacity_type as usize) as u8)
    }

    pub(crate) fn zone(self) -> usize {
        usize::from(self.0 / 3)
    }

    pub(crate) fn capacity_type(self) -> CapacityType {
        CapacityType::ALL[usize::from(self.0 % 3)]
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(crate) struct OfferingSet(u128);

impl OfferingSet {
    /// The index that stands for every zone that the catalog lacks.
    pub(crate) const OTHER_ZONE: usize = 41;

    /// The reserved offerings of all 42 zones, which are every third bit.
    const RESERVED: u128 = ((1 << 126) - 1) / 7;

    pub(crate) const ALL: Self = Self((1 << 126) - 1);

    pub(crate) fn in_zone(zone: usize) -> Self {
        Self(0b111 << (zone * 3))
    }

    pub(crate) fn of_capacity_type(capacity_type: CapacityType) -> Self {
        Self(Self::RESERVED << capacity_type as usize)
    }

    pub(crate) fn contains(self, id: OfferingId) -> bool {
        self.0 >> id.0 & 1 == 1
    }

    pub(crate) fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub(crate) fn has_zone(self, zone: usize) -> bool {
        !(self & Self::in_zone(zone)).is_empty()
    }

    pub(crate) fn has_capacity_type(self, capacity_type: CapacityType) -> bool {
        !(self & Self::of_capacity_type(capacity_type)).is_empty()
    }
}

impl FromIterator<OfferingId> for OfferingSet {
    fn from_iter<I: IntoIterator<Item = OfferingId>>(ids: I) -> Self {
        Self(ids.into_iter().fold(0, |bits, id| bits | 1 << id.0))
    }
}

impl FromIterator<Self> for OfferingSet {
    fn from_iter<I: IntoIterator<Item = Self>>(sets: I) -> Self {
        sets.into_iter().fold(Self(0), BitOr::bitor)
    }
}

impl BitAnd for OfferingSet {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }
}

impl BitOr for OfferingSet {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

impl Not for OfferingSet {
    type Output = Self;

    fn not(self) -> Self {
        Self(!self.0 & Self::ALL.0)
    }
}
