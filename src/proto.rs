//! The messages, clients and servers generated from `proto/`.

#![allow(clippy::doc_overindented_list_items, clippy::large_enum_variant)]

tonic::include_proto!("bandit.v1");

/// The protos as a `FileDescriptorSet`, for reflection.
pub const DESCRIPTORS: &[u8] = tonic::include_file_descriptor_set!("descriptors");

/// The path of an RPC is one of these, followed by the RPC's name.
pub const BANDIT_PATH: &str = "/bandit.v1.BanditService/";
pub const ADMIN_PATH: &str = "/bandit.v1.AdminService/";

/// The largest request to `BanditService`. It has room for 10,000 eligible arms, or a batch of
/// 1,000, with every name and id at its longest.
pub const APPLICATION_MESSAGE_BYTES: usize = 4 << 20;

/// The largest message of `AdminService`. The most arms with the longest payloads take 44 MB.
pub const ADMIN_MESSAGE_BYTES: usize = 64 << 20;

/// In JSON, an interval that is not there is `null`.
fn null_if_empty<S: serde::Serializer>(ends: &[f64], serializer: S) -> Result<S::Ok, S::Error> {
    serde::Serialize::serialize(&(!ends.is_empty()).then_some(ends), serializer)
}

/// Both sides of the wire send settings.
impl From<crate::bandit::Options> for Settings {
    fn from(options: crate::bandit::Options) -> Settings {
        Settings {
            policy: options.policy.map(|policy| policy.to_string()),
            reward: options.reward.map(|reward| reward.to_string()),
            minimize: options.minimize,
            context: match options.context {
                Some(context) if context.is_empty() => vec!["off".into()],
                context => context.unwrap_or_default().into(),
            },
            window: options.window.map(String::from),
            count_when: options.count_when.map(|when| when.to_string()),
            sticky_for: options.sticky_for.map(String::from),
            missing_reward: options.missing_reward.and_then(|missing| missing.value()),
            clear_missing_reward: options.missing_reward == Some(crate::bandit::MissingReward::Off),
            prior: options.prior.unwrap_or_default(),
            epsilon: options.epsilon,
            ucb_c: options.ucb_c,
            weights: options.weights.unwrap_or_default(),
            half_life: options.half_life.map(String::from),
            floor: options.floor,
            holdout: options.holdout,
            metrics: options.metric.unwrap_or_default(),
            guardrails: options.guardrail.unwrap_or_default(),
            payloads: options.payloads,
        }
    }
}
