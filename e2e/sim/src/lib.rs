//! A model of an OLAP frontend.
