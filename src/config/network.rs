//! An IP address or a range of them, as the config names one.

use std::net::IpAddr;

use ipnet::IpNet;
use serde::Deserialize;

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(try_from = "String")]
pub struct Network(IpNet);

impl TryFrom<String> for Network {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let network = text.parse().or_else(|_| text.parse::<IpAddr>().map(IpNet::from));
        network
            .map(Self)
            .map_err(|_| format!("{text:?} is not an IP address, or a range such as \"10.0.0.0/8\""))
    }
}

impl Network {
    pub fn contains(&self, address: IpAddr) -> bool {
        // A listener on IPv6 sees an IPv4 client as `::ffff:10.0.0.1`.
        self.0.contains(&address.to_canonical())
    }
}
