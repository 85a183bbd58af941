//! Network ports behind one batch trait.
