//! The number of a release.

use std::fmt;
use std::str::FromStr;

/// A release of Karpenter, such as `1.8.2`. A bare minor, such as `1.8`, stands for its last patch.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Version {
    major: u16,
    minor: u16,
    patch: Option<u16>,
}

/// A major, a minor and a patch, which compare in that order.
pub(super) type Release = (u16, u16, u16);

/// Why a text is no [`Version`].
#[derive(Clone, thiserror::Error)]
#[non_exhaustive]
pub enum VersionError {
    /// It is not two or three numbers.
    #[error("{0:?} is not a version of Karpenter, such as 1.8 or 1.8.2")]
    Malformed(String),
    /// It is older than the API `karpenter.sh/v1`.
    #[error("Karpenter {0} is too old: mortise knows the rules of 1.0 and later")]
    TooOld(Version),
}

crate::debug_as_display!(VersionError);

impl Version {
    pub(super) const fn minor(major: u16, minor: u16) -> Self {
        Self { major, minor, patch: None }
    }

    /// Parses an image's tag, even that of a release that is too old. A suffix such as `-rc.1` or
    /// `-fips` is ignored.
    pub(crate) fn of_tag(tag: &str) -> Option<Self> {
        let numbers = tag.trim().trim_start_matches('v').split(['-', '+']).next()?.split('.');
        match *numbers.map(|number| number.parse().ok()).collect::<Option<Vec<_>>>()? {
            [major, minor] => Some(Self::minor(major, minor)),
            [major, minor, patch] => Some(Self { major, minor, patch: Some(patch) }),
            _ => None,
        }
    }

    /// Whether the version is 0.0, as a build from source is often tagged.
    pub(crate) fn is_placeholder(self) -> bool {
        (self.major, self.minor) == (0, 0)
    }

    /// The version in a form that can be compared. A bare minor comes after all of its patches.
    pub(super) fn release(self) -> Release {
        (self.major, self.minor, self.patch.unwrap_or(u16::MAX))
    }

    /// Whether both may name the same release.
    pub(super) fn agrees_with(self, other: Self) -> bool {
        (self.major, self.minor) == (other.major, other.minor)
            && self.patch.zip(other.patch).is_none_or(|(own, others)| own == others)
    }
}

impl FromStr for Version {
    type Err = VersionError;

    fn from_str(text: &str) -> Result<Self, VersionError> {
        match Self::of_tag(text) {
            None => Err(VersionError::Malformed(text.into())),
            Some(version) if version.major == 0 => Err(VersionError::TooOld(version)),
            Some(version) => Ok(version),
        }
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", self.major, self.minor)?;
        if let Some(patch) = self.patch {
            write!(f, ".{patch}")?;
        }
        Ok(())
    }
}
