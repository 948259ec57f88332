# The default policy. docs/policy.md describes the input.
#
# Signatures, roles, quorum, the ban on self-approval and the ban on storing a secret are also
# held in code, so a policy can narrow them but never lift them.
package kgguard

import rego.v1

# The reasons are sorted, so that a test can compare them with an array.
decision := {"allow": allow, "reasons": sort([reason | some reason in reasons])}

default allow := false

allow if {
	in_scope
	count(reasons) == 0
}

default in_scope := false

# `input.principal.roles` holds the caller's roles in `input.group`, and no others.
in_scope if {
	some role in input.needs
	role in input.principal.roles
}

reasons contains "no_role" if not in_scope

reasons contains "secret" if count(input.findings.secrets) > 0

reasons contains "source_required" if {
	input.settings.require_source
	input.proposal.kind != "import"
	input.proposal.has_source == false
}

reasons contains "not_atomic" if {
	input.settings.atomic_proposals
	input.findings.sentences > 1
	not lenient_import
}

# Another tool's snapshot may hold longer facts. The standard profile only warns of them.
lenient_import if {
	input.proposal.kind == "import"
	input.settings.profile == "standard"
}

reasons contains "resembles_rejection" if input.findings.rejections > 0

# A correction shares most of its words with a rejection, but changes a number, name or negation.
reasons contains "resembles_rejection" if {
	input.findings.corrections > 0
	input.settings.allow_corrections == false
}
