//! Words that a reader may not know. Each explains itself where it stands, at a click.

use maud::{Markup, html};

pub struct Term {
    id: &'static str,
    title: &'static str,
    meaning: &'static str,
}

pub const ARM: Term = Term {
    id: "arm",
    title: "Arm",
    meaning: "One of the things to choose from, such as a headline or a price. The first arm is \
        the one that the others are compared with.",
};
pub const DECISIONS: Term = Term {
    id: "decisions",
    title: "Decisions",
    meaning: "How often your application has asked what to show. A returning user who keeps \
        their arm counts once.",
};
pub const REWARDS: Term = Term {
    id: "rewards",
    title: "Rewards",
    meaning: "The outcomes that your application has reported for its decisions, such as clicks \
        or orders. They are live ones only: those of a warm start are not among them.",
};
pub const TRIALS: Term = Term {
    id: "trials",
    title: "Trials",
    meaning: "The decisions that the estimate rests on. One that may still earn a reward counts \
        in part, and after an arm's rate has changed, only the trials since then count. Past \
        results that were given as a warm start count too.",
};
pub const SHARE: Term = Term {
    id: "share",
    title: "Traffic now",
    meaning: "The arm's part of the latest decisions. The auto policy moves traffic to what works.",
};
pub const INTERVAL: Term = Term {
    id: "interval",
    title: "Estimate and 95% interval",
    meaning: "The dot is the best estimate of what a decision earns. The true value lies within \
        the bar with a chance of 95%. Where two bars overlap much, either arm may be the better.",
};
pub const ODDS: Term = Term {
    id: "odds",
    title: "Chance of being best",
    meaning: "The probability, given the evidence so far, that no other enabled arm is better.",
};
pub const LIFT: Term = Term {
    id: "lift",
    title: "Lift",
    meaning: "How far an arm is above the first arm, as a part of that: from 5% to 6% is a lift \
        of +20%. The range below it is its 95% interval.",
};
pub const VERDICT: Term = Term {
    id: "verdict",
    title: "Verdict",
    meaning: "Whether to stop. A winner is proven better than every other arm. A settled arm is \
        not proven, but serving it is expected to lose under 1%. You may look as often as you \
        like: the verdict allows for that.",
};
pub const POSTERIOR: Term = Term {
    id: "posterior",
    title: "Posterior",
    meaning: "Where an arm's true value may lie, given the evidence. The higher the curve, the \
        likelier that value. It narrows as the arm gets traffic.",
};
pub const PAYLOAD: Term = Term {
    id: "payload",
    title: "Payload",
    meaning: "Text that your application gets with the arm, such as a headline, a URL or JSON.",
};
pub const ATTRIBUTE: Term = Term {
    id: "attribute",
    title: "Attribute",
    meaning: "Something that your application tells about each visitor, such as their device. \
        Where it changes which arm is best, each visitor gets the arm that suits them.",
};
pub const GAIN: Term = Term {
    id: "gain",
    title: "Gain",
    meaning: "What the experiment has earned beyond always serving the first arm. It is measured \
        against the holdout: a random share of the traffic that always gets the first arm.",
};
pub const METRIC: Term = Term {
    id: "metric",
    title: "Metrics and guardrails",
    meaning: "A metric is another measure, such as refunds. It does not steer the traffic. A \
        guardrail is a bound on one: an arm that is proven to breach it is disabled.",
};

pub const SIDE_BY_SIDE: Term = Term {
    id: "side-by-side",
    title: "Side by side",
    meaning: "How far the arm moves this metric from the first arm's, among visitors who could \
        have got either. This is the figure that a guardrail judges.",
};

const ALL: [Term; 15] = [
    ARM,
    DECISIONS,
    REWARDS,
    TRIALS,
    SHARE,
    INTERVAL,
    ODDS,
    LIFT,
    VERDICT,
    POSTERIOR,
    PAYLOAD,
    ATTRIBUTE,
    GAIN,
    METRIC,
    SIDE_BY_SIDE,
];

impl Term {
    pub fn label(&self, words: &str) -> Markup {
        html! { button.term type="button" popovertarget={ "term-" (self.id) } { (words) } }
    }
}

pub fn definitions() -> Markup {
    html! {
        @for term in ALL {
            p.definition id={ "term-" (term.id) } popover { strong { (term.title) } (term.meaning) }
        }
    }
}
