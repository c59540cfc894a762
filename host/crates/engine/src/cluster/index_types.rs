//! The indexes of nodes and NodePools, which cannot be mistaken for each other or for a count.

use index_vec::IndexVec;

use super::{Cluster, Node, NodePool};

index_vec::define_index_type! {
    /// The position of a node in [`Cluster::nodes`].
    #[doc(hidden)]
    pub struct NodeIndex = u32;
    DISABLE_MAX_INDEX_CHECK = true;
}

index_vec::define_index_type! {
    /// The position of a NodePool in [`Cluster::pools`].
    #[doc(hidden)]
    pub struct PoolIndex = u32;
    DISABLE_MAX_INDEX_CHECK = true;
}

/// One value for each node of a cluster.
#[doc(hidden)]
pub type PerNode<T> = IndexVec<NodeIndex, T>;

/// One value for each NodePool of a cluster.
#[doc(hidden)]
pub type PerPool<T> = IndexVec<PoolIndex, T>;

/// Lets a list that the public API shows as a plain slice or `Vec` take a typed index.
macro_rules! indexed_by {
    ($index:ty: $item:ty) => {
        $crate::cluster::indexed_by!($index: $item, in [$item]);
        $crate::cluster::indexed_by!($index: $item, in Vec<$item>);
    };
    ($index:ty: $item:ty, in $list:ty) => {
        impl std::ops::Index<$index> for $list {
            type Output = $item;

            fn index(&self, index: $index) -> &$item {
                &self[index.index()]
            }
        }

        impl std::ops::IndexMut<$index> for $list {
            fn index_mut(&mut self, index: $index) -> &mut $item {
                &mut self[index.index()]
            }
        }
    };
}
pub(crate) use indexed_by;

indexed_by!(NodeIndex: Node);
indexed_by!(PoolIndex: NodePool);

impl Cluster {
    #[doc(hidden)]
    pub fn pool_indexes(&self) -> impl Iterator<Item = PoolIndex> + Clone + use<> {
        (0..self.pools().len()).map(PoolIndex::new)
    }

    #[doc(hidden)]
    pub fn indexed_pools(&self) -> impl Iterator<Item = (PoolIndex, &NodePool)> + Clone {
        self.pool_indexes().zip(self.pools())
    }

    #[doc(hidden)]
    pub fn per_node<T: Clone>(&self, value: T) -> PerNode<T> {
        index_vec::index_vec![value; self.nodes().len()]
    }

    #[doc(hidden)]
    pub fn per_pool<T: Clone>(&self, value: T) -> PerPool<T> {
        index_vec::index_vec![value; self.pools().len()]
    }
}
