# Which provisions a dossier's evidence bears on. `asks` is a summary, not the legal text.
#
# An id is never reused. A row is covered only if the dossier holds some of its `evidence`, and a row without any lies
# outside vigil. `cover` is the most that a dossier may claim, and is `partial` unless given. A `direct` row is lowered
# to `partial` when an audit is invalid or its `only_with` condition is not met.
# `binds` lists the roles whose dossiers have a row, and is the manufacturer unless given.
# Each provision was read in an unofficial copy of its text, but for those with `read: false`, which are known only
# from summaries and quotations.
format: 2
as_of: 2027-01-01

# Besides these, an audit's name stands for its results, and `audits` for those of any audit before release.
# `anchor` is the id of its place in the dossier. What has none is never in a dossier.
evidence:
  gate: {name: criteria, anchor: each-criterion}
  rationale: {name: rationales, anchor: each-criterion}
  with-baseline: {name: comparison, anchor: each-criterion}
  version-history: {name: history, anchor: history}
  data-practice: {name: data practice, anchor: cohort}
  data-quality: {name: data checks, anchor: quality}
  subgroups: {name: subgroups, anchor: subgroups}
  protected-groups: {name: subgroups, anchor: subgroups}
  modifications: {name: modifications, anchor: modifications}
  trace-table: {name: traceability, anchor: traceability}
  retraining: {name: re-training, anchor: retraining}
  own-retraining: {name: each change's re-training, anchor: traceability}
  update: {name: update procedure, anchor: update}
  own-update: {name: each change's update, anchor: traceability}
  impact: {name: impact assessment, anchor: impact}
  seal: {name: seal and hashes, anchor: integrity}
  field: {name: monitoring, anchor: audit-field, if_absent: No production data were audited.}
  field-plan: {name: monitoring plan, anchor: criteria}
  field-quality: {name: data checks, anchor: quality}
  field-subgroups: {name: subgroups, anchor: subgroups}
  signature: {name: signatures, if_absent: Not signed at issue; any signatures are on the last page.}
  periodic-report: {name: periodic report, if_absent: The periodic report has some of the input.}

# A heading is shown for the plan's framework of its name, or for any that it lists under `shown_with`.
frameworks:
  fda:
    title: "United States: FDA"
    note: Guidance recommends and does not bind. The lifecycle guidance is the draft of January 2025.
  eu-ai-act:
    title: EU AI Act, Regulation (EU) 2024/1689
    note: Whether a system is high-risk is for its provider to determine.
    applies_from: 2028-08-02
    until_then: >-
      Chapter III, Sections 1 to 3 (Art. 6 to 27) apply to devices from 2 August 2028, and to Annex III uses from
      2 December 2027. Art. 43, 72 and 73 lie outside them, and when they first bind is unsettled.
  eu-mdr:
    title: EU Medical Device Regulation (EU) 2017/745
  standards:
    title: Standards for device makers
    shown_with: [fda, eu-mdr]
  us-hospitals:
    title: "United States: hospitals"
    shown_with: [fda, hipaa]
  hipaa:
    title: "United States: HIPAA"
  gdpr:
    title: EU General Data Protection Regulation

clauses:
  - id: eu-aia-9-2
    framework: eu-ai-act
    citation: AI Act Art. 9(1), (2)
    asks: Lifelong risk management, for foreseeable misuse and for what monitoring finds.
    evidence: [stress, acquisition, security, robustness, hallucination, privacy, bias, actions, field]
  - id: eu-aia-9-8
    framework: eu-ai-act
    citation: AI Act Art. 9(6), (8)
    asks: Testing before release, on metrics and limits set beforehand.
    evidence: [gate]
    cover: direct
  - id: eu-aia-10-2-f
    framework: eu-ai-act
    citation: AI Act Art. 10(2)(f), (g)
    asks: Examining data sets for harmful bias, and acting on it.
    evidence: [subgroups, bias]
  - id: eu-aia-10-3
    framework: eu-ai-act
    citation: AI Act Art. 10(3), (4)
    asks: Data that suit the population and setting, with few errors or gaps.
    evidence: [data-practice, data-quality, subgroups]
  - id: eu-aia-11
    framework: eu-ai-act
    citation: AI Act Art. 11(1), (2)
    asks: Current technical documentation, in one set with the device's. Annex IV lists its parts.
  - id: eu-aia-12
    framework: eu-ai-act
    citation: AI Act Art. 12(1), (2)
    asks: Event logging by the AI system in use. vigil's ledger does not do this.
  - id: eu-aia-13-3
    framework: eu-ai-act
    citation: AI Act Art. 13(3)(b), (c)
    asks: Telling deployers of tested accuracy, robustness, group results and planned changes.
    evidence: [performance, subgroups, security, robustness, acquisition, modifications]
  - id: eu-aia-14
    framework: eu-ai-act
    citation: AI Act Art. 14
    asks: A design that lets people oversee, override and halt the system. A signature on a dossier is not oversight.
  - id: eu-aia-15-1
    framework: eu-ai-act
    citation: AI Act Art. 15(1)
    asks: Appropriate accuracy, robustness and cybersecurity, kept over time.
    evidence: [performance, robustness, hallucination, stress, acquisition, security, field]
  - id: eu-aia-15-3
    framework: eu-ai-act
    citation: AI Act Art. 15(3)
    asks: Accuracy levels and metrics declared in the instructions for use.
    evidence: [performance, robustness, hallucination]
  - id: eu-aia-15-4
    framework: eu-ai-act
    citation: AI Act Art. 15(4)
    asks: Resilience to errors and faults. Feedback loops, in a system that goes on learning, are not tested.
    evidence: [robustness, stress, acquisition]
  - id: eu-aia-15-5
    framework: eu-ai-act
    citation: AI Act Art. 15(5)
    asks: Resilience to evasion, confidentiality attacks and poisoning, which is not tested.
    evidence: [security, sps, robustness, privacy, actions]
  - id: eu-aia-17
    framework: eu-ai-act
    citation: AI Act Art. 17(1)
    asks: A written quality system, with procedures for changes and tests.
    evidence: [gate, modifications, field-plan]
  - id: eu-aia-18
    framework: eu-ai-act
    citation: AI Act Art. 18(1)
    asks: Technical and quality documentation kept for the authorities for ten years.
  - id: eu-aia-19
    framework: eu-ai-act
    citation: AI Act Art. 19(1)
    asks: Keeping the system's automatic logs, where the provider controls them, for at least six months.
  - id: eu-aia-20
    framework: eu-ai-act
    citation: AI Act Art. 20
    asks: Immediate correction, withdrawal or recall of a marketed system that falls short, with notice to those affected.
    evidence: [periodic-report]
  - id: eu-aia-26-2
    binds: [deployer]
    framework: eu-ai-act
    citation: AI Act Art. 26(2)
    asks: Oversight given to people with the competence, training, authority and support for it. A signature on a dossier is not oversight.
  - id: eu-aia-26-4
    binds: [deployer]
    framework: eu-ai-act
    citation: AI Act Art. 26(4)
    asks: Inputs that suit the intended purpose, where the deployer controls them.
    evidence: [field-quality]
  - id: eu-aia-26
    binds: [deployer]
    framework: eu-ai-act
    citation: AI Act Art. 26(5), (6)
    asks: Monitoring use and keeping logs; on a risk, suspending use and telling the provider and the authority.
    evidence: [field, field-plan]
  - id: eu-aia-43-4
    framework: eu-ai-act
    citation: AI Act Art. 43(4)
    asks: A new assessment after a substantial change. In a system that goes on learning, a pre-assessed change is not one.
    evidence: [modifications]
    unsettled: true
  - id: eu-aia-72
    framework: eu-ai-act
    citation: AI Act Art. 72(1)-(3)
    asks: Planned, lifelong collection and analysis of data on performance.
    evidence: [field, field-plan]
    unsettled: true
  - id: eu-aia-73
    framework: eu-ai-act
    citation: AI Act Art. 73
    asks: Investigating serious incidents, and reporting them within days of when the provider or the deployer knew.
    unsettled: true
  - id: eu-aia-iv-2-f
    framework: eu-ai-act
    citation: AI Act Annex IV 2(f)
    asks: The planned changes, and what keeps them within bounds.
    evidence: [modifications]
  - id: eu-aia-iv-2-g
    framework: eu-ai-act
    citation: AI Act Annex IV 2(g)
    asks: Test procedures, data and metrics, in dated and signed reports.
    evidence: [audits, signature]
  - id: eu-aia-iv-3
    framework: eu-ai-act
    citation: AI Act Annex IV 3
    asks: Abilities and limits, accuracy by group, and foreseeable harms.
    evidence: [audits, subgroups]
  - id: eu-aia-iv-4
    framework: eu-ai-act
    citation: AI Act Annex IV 4
    asks: Why the chosen metrics are appropriate.
    evidence: [rationale]
  - id: eu-aia-iv-6
    framework: eu-ai-act
    citation: AI Act Annex IV 6
    asks: The changes made throughout the life cycle.
    evidence: [version-history]
  - id: eu-aia-iv-9
    framework: eu-ai-act
    citation: AI Act Annex IV 9
    asks: The system and plan for following performance on the market.
    evidence: [field-plan, field]

  - id: eu-mdr-83
    framework: eu-mdr
    citation: MDR Art. 83
    asks: Gathering and acting on market data about quality, performance and safety.
    evidence: [field]
  - id: eu-mdr-84
    framework: eu-mdr
    citation: MDR Art. 84, Annex III 1
    asks: A surveillance plan with indicators and thresholds, which also covers complaints.
    evidence: [field-plan]
  - id: eu-mdr-85
    framework: eu-mdr
    citation: MDR Art. 85
    asks: For class I, a report on surveillance results and the actions taken.
    evidence: [periodic-report]
  - id: eu-mdr-86
    framework: eu-mdr
    citation: MDR Art. 86
    asks: From class IIa, a periodic safety update report on benefit and risk, follow-up and sales.
    evidence: [periodic-report]
  - id: eu-mdr-87
    framework: eu-mdr
    citation: MDR Art. 87
    asks: Reporting of serious incidents and of field safety corrective actions.
  - id: eu-mdr-88
    framework: eu-mdr
    citation: MDR Art. 88
    asks: Reporting of a significant rise in the frequency or severity of non-serious incidents or expected side effects.
    evidence: [periodic-report]

  - id: fdca-515c
    framework: fda
    citation: FD&C Act 515C
    asks: That a change made without a submission follows a plan that FDA authorised.
    evidence: [modifications]
  - id: fdca-524b
    framework: fda
    citation: FD&C Act 524B(b)
    asks: For connected devices, vulnerability handling, patching and a software bill of materials.
  - id: fda-pccp-v-d
    framework: fda
    citation: PCCP guidance V.D
    status: final guidance
    asks: A record that each change was in the plan and followed its protocol.
    evidence: [modifications]
  - id: fda-pccp-vi
    framework: fda
    citation: PCCP guidance VI
    status: final guidance
    asks: A list of specific, testable changes, each with its rationale.
    evidence: [modifications]
  - id: fda-pccp-vii-b-1
    framework: fda
    citation: PCCP guidance VII.B(1)
    status: final guidance
    asks: Stated collection and labelling, and a separate, representative test set.
    evidence: [data-practice, data-quality]
  - id: fda-pccp-vii-b-2
    framework: fda
    citation: PCCP guidance VII.B(2)
    status: final guidance
    asks: "Stated re-training practices: scope, method and triggers."
    evidence: [retraining, own-retraining]
  - id: fda-pccp-vii-b-3
    framework: fda
    citation: PCCP guidance VII.B(3)
    status: final guidance
    asks: Evaluation on pre-set criteria, against the original and the last version.
    evidence: [gate]
    cover: direct
    only_with: both-baselines
  - id: fda-pccp-vii-b-4
    framework: fda
    citation: PCCP guidance VII.B(4)
    status: final guidance
    asks: Stated procedures for roll-out, telling users and monitoring.
    evidence: [update, own-update, field-plan]
  - id: fda-pccp-vii-c
    framework: fda
    citation: PCCP guidance VII.C
    status: final guidance
    asks: Traceability from each change to the protocol behind it.
    evidence: [trace-table]
    cover: direct
    only_with: traced
  - id: fda-pccp-viii
    framework: fda
    citation: PCCP guidance VIII
    status: final guidance
    asks: Benefits and risks of the changes, singly and combined.
    evidence: [impact]
  - id: fda-life-x-a
    framework: fda
    citation: Lifecycle guidance X.A
    status: draft guidance
    asks: Planned tests on independent data, by subgroup and for robustness.
    evidence: [performance, subgroups, robustness, stress, acquisition]
  - id: fda-life-xi
    framework: fda
    citation: Lifecycle guidance XI
    status: draft guidance
    asks: Monitoring for changed patients and inputs, bad data and decline.
    evidence: [field, field-plan, field-quality]
  - id: fda-life-xii
    framework: fda
    citation: Lifecycle guidance XII
    status: draft guidance
    asks: Attention to evasion, leakage and poisoning. Fuzzing and penetration tests are not run.
    evidence: [security, sps, privacy, actions]
  - id: cfr-11-10
    framework: fda
    citation: 21 CFR 11.10
    asks: Protected records and an audit trail; also access, validation and training.
    evidence: [seal]
  - id: cfr-11-50
    framework: fda
    citation: 21 CFR 11.50
    asks: The signer's name, the time and the signature's meaning on each readable copy.
    evidence: [signature]
  - id: cfr-11-70
    framework: fda
    citation: 21 CFR 11.70
    asks: Signatures linked to their records, so that none can be transferred.
    evidence: [signature]
  - id: cfr-11-100
    framework: fda
    citation: 21 CFR 11.100
    asks: Signatures unique to a person whose identity the company has checked, and a letter to FDA.
    evidence: [signature]
  - id: cfr-11-200
    framework: fda
    citation: 21 CFR 11.200(a)
    asks: Two identification components for signing, which only their owner can use.
    evidence: [signature]
  - id: cfr-11-300
    framework: fda
    citation: 21 CFR 11.300
    asks: Credentials that are unique, checked periodically and can be revoked, with urgent reports of misuse.
    evidence: [signature]
  - id: cfr-803-10
    binds: [deployer]
    framework: fda
    citation: 21 CFR 803.10(a)
    asks: A user facility's reports of deaths to FDA and the maker, and of serious injuries to the maker, within 10 work days; and a yearly summary.
  - id: cfr-803
    framework: fda
    citation: 21 CFR 803.50, 803.53
    asks: Reports to FDA of deaths, serious injuries and malfunctions that could cause them.
  - id: cfr-806-10
    framework: fda
    citation: 21 CFR 806.10
    asks: A report of a correction or removal that reduces a risk to health, or remedies a violation that may bring one.
  - id: cfr-820-10
    framework: fda
    citation: 21 CFR 820.10
    asks: A quality system under ISO 13485, with records of design verification.
    evidence: [gate]
    read: false
  - id: iso-13485-4-1-6
    framework: fda
    citation: ISO 13485:2016 4.1.6
    asks: Through 21 CFR 820, validation by the user of quality-system software such as vigil.
    read: false

  - id: iso-14971-5-5
    framework: standards
    citation: ISO 14971:2019 5.5
    status: standard
    asks: Estimating the risk of each hazardous situation. Severity is not judged here.
    evidence: [stress, acquisition, security, robustness, hallucination, privacy, bias, actions]
    read: false
  - id: iso-14971-10
    framework: standards
    citation: ISO 14971:2019 10
    status: standard
    asks: Collecting, reviewing and acting on information from use.
    evidence: [field]
    read: false
  - id: iec-62304-5-7-5
    framework: standards
    citation: IEC 62304 5.7.5
    status: standard
    asks: A system test's record, with its result, version, tools and date.
    evidence: [gate]
    read: false
  - id: iec-62304-8-2-3
    framework: standards
    citation: IEC 62304 8.2.3
    status: standard
    asks: Verifying a change, and repeating the tests that it invalidates.
    evidence: [with-baseline]
    read: false

  - id: cfr-92-210
    binds: [deployer]
    framework: us-hospitals
    citation: 45 CFR 92.210
    asks: Finding decision tools that use race, colour, national origin, sex, age or disability, and lessening their risk of discrimination.
    evidence: [protected-groups, bias]
  - id: jc-chai-4
    binds: [deployer]
    framework: us-hospitals
    citation: Joint Commission and CHAI, element 4
    status: voluntary guidance
    asks: Checking a tool in the hospital's own setting, and monitoring its quality.
    evidence: [gate, field, field-plan]
    read: false
  - id: jc-chai-6
    binds: [deployer]
    framework: us-hospitals
    citation: Joint Commission and CHAI, element 6
    status: voluntary guidance
    asks: Assessing risks and bias for the patients whom the hospital serves.
    evidence: [subgroups, field-subgroups, bias]
    read: false
  - id: jc-chai-others
    binds: [deployer]
    framework: us-hospitals
    citation: Joint Commission and CHAI, elements 1 to 3, 5 and 7
    status: voluntary guidance
    asks: Governance, privacy and transparency, data security, blinded reporting of safety events, and training.
    read: false

  - id: hipaa-164-312
    binds: [manufacturer, deployer]
    framework: hipaa
    citation: 45 CFR 164.312
    asks: Access control, audit logs, integrity and protected transmission for health data.
    read: false
  - id: hipaa-164-502-b
    binds: [manufacturer, deployer]
    framework: hipaa
    citation: 45 CFR 164.502(b)
    asks: Use and disclosure limited to the minimum necessary.
    evidence: [privacy, actions]
  - id: hipaa-164-514
    binds: [manufacturer, deployer]
    framework: hipaa
    citation: 45 CFR 164.514(a), (b)
    asks: De-identification by expert determination or by removing the listed identifiers. A failed attack is neither.
  - id: gdpr-5-9
    binds: [manufacturer, deployer]
    framework: gdpr
    citation: GDPR Art. 5(1), 9
    asks: Health data that have a lawful basis, and are few, protected and not kept too long.
    evidence: [privacy, security]
