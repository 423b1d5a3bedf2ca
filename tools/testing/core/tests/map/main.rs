// SPDX-License-Identifier: GPL-2.0

//! Properties of the map that no single scenario can show.

mod allocation;
mod bonds;
mod broken;
mod collisions;
mod deadlines;
mod diagnosis;
mod forged;
mod inherited;
mod lockouts;
mod metered;
mod naive;
mod properties;
mod quota;
mod rig;
mod sequence;
mod upgrades;
mod wire_ids;
