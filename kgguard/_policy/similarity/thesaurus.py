"""English words that can stand for one another in some sense. The list is model-written.

A word may be in several groups, so unlike `vocabulary.SYNONYMS` these only pair the words left
over once two texts are aligned. Fingerprints do not depend on them.
"""

from functools import cache

from kgguard._english import stem

_GROUPS = """
collect/gather/capture/harvest/record/log/track reject/refuse/decline/deny/bounce
talk/communicate/speak/connect tell/inform/notify/alert/warn/page write/implement/code/develop
write/author/draft/compose apply/install/deploy route/go/pass/flow/travel/send/direct
help/assist/aid/support prevent/stop/avert/block get/obtain/fetch/retrieve/pull/read/load
store/archive/file/house/host/hold/place/put/write sell/sale/stock pay/payment/settle
build/construction/erect/assemble/manufacture/make/produce found/establish/create/form/start
rotate/renew/change/replace/refresh/cycle/swap/reissue update/refresh/upgrade/revise
review/check/examine/audit/assess/evaluate/vet/screen/scan approve/authorize/sign/endorse/clear
hire/recruit/employ/engage fire/dismiss/sack/terminate leave/quit/resign/depart/exit
end/stop/terminate/cease/close/expire/finish cancel/terminate/revoke/withdraw/scrap/abandon/drop
retire/decommission/discontinue/sunset/deprecate/close delay/postpone/defer/late/behind/slip
ship/deliver/send/dispatch/mail/post/email ship/release/launch/deploy/introduce/publish
lose/drop/discard/miss/leak leak/expose/disclose/reveal share/disclose/give/pass/send
crash/fail/die/break/hang/down find/detect/discover/identify/spot/catch/notice
protect/secure/guard/shield/defend encrypt/encipher/scramble hide/mask/conceal/redact
run/work/function/operate/execute run/manage/administer/control/direct/lead/chair/own/responsible
maintain/own/responsible/handle/manage/support charge/bill/invoice/cost/fee/price/pay
support/accept/handle/take/compatible/work use/depend/need/adopt/employ/run/power/back/build/base
open/start/begin/available report/answer/state/say/announce/declare/claim ask/request/query
win/earn/secure/gain/receive/award get/receive/earn/give/grant/award/issue/assign/allocate
join/enter/attach/connect/link/integrate merge/combine/unite/consolidate
split/divide/partition/shard limit/restrict/throttle/confine/cap/constrain
measure/gauge/sense/record/monitor count/tally/total compute/calculate/derive/determine
convert/transform/turn/translate sync/synchronize/copy/backup
clean/clear/flush/purge/delete/empty/destroy/shred/prune/drop retry/repeat/rerun/reattempt
listen/bind/serve/expose/use cover/include/span/comprise/consist/contain return/respond/give/output
teach/train/instruct/educate test/trial/try/check meet/gather/convene/meeting/session
pause/suspend/freeze/hold harm/damage/hurt/injure/impair improve/enhance/boost/better
treat/cure/relieve/ease take/last/need/require/spend call/name/title/label/term/know
access/reach/enter/use/view/see/read visit/attend rent/lease/hire fund/finance/sponsor/pay
default/standard/preset/normal rule/policy/regulation/guideline goal/target/objective/aim
staff/workforce/people/employee/headcount/member/colleague team/group/squad/unit/department/crew
boss/manager/lead/head/chief/supervisor/leader/director engineer/developer/programmer/dev
user/customer/subscriber/buyer guest/visitor student/pupil/learner child/kid/minor
contractor/freelancer/consultant lawyer/attorney/solicitor/counsel maker/manufacturer/producer
office/site/branch/premises/location/building/facility factory/plant/mill/works shop/store
warehouse/depot canteen/cafeteria truck/lorry lift/elevator flat/apartment film/movie
goods/product/item/merchandise parcel/package/shipment/delivery holiday/vacation/leave/pto
salary/pay/wage/payroll revenue/income/turnover/sales/earnings budget/funding/funds
refund/reimbursement/repayment/reimburse discount/rebate invoice/bill expense/cost/spending
data/information/record/detail/entry/row file/document/record/paperwork message/notification/alert
email/mail/message ticket/issue/case/request error/mistake/bug/issue/failure/defect
vulnerability/flaw/weakness/hole/bug outage/incident/disruption/failure
password/passphrase/credential server/host/node/box/instance/computer laptop/notebook/computer
disk/drive/storage memory/ram site/website/page/portal folder/directory
setting/option/parameter/configuration/flag feature/capability/function library/package/module
tool/utility/software/program/app job/process/script/batch/run/pipeline backup/copy/snapshot
version/release/build latency/delay/lag quota/limit/allowance deadline/due/cutoff
region/area/zone/territory real/live/production/true fake/synthetic/dummy/mock/artificial
old/legacy/outdated/obsolete/aging new/latest/recent/fresh/modern slow/sluggish
cheap/inexpensive/affordable expensive/costly/pricey public/open/publicly
private/confidential/secret/restricted free/complimentary/gratis
important/critical/crucial/essential/vital/key easy/simple hard/difficult/tough
same/identical/equal broken/faulty/defective/down/offline/unreachable stable/reliable/dependable
flaky/unstable/erratic near/close/nearby/beside/next high/large/great/heavy/big
low/small/little/light many/several/multiple night/overnight/nighttime autumn/fall
immediately/instantly/promptly often/frequently/regularly plaintext/cleartext/plain/clear
external/outside/third internal/inside/house sole/only/single/1
respect/obey/honor/follow/observe/heed above/more/exceed/outnumber below/less/fewer
offline/down/decrease emit/cause/raise/create/give create/output/yield
competitor/rival/competition main/chief/primary/top/leading/biggest/largest/major/key
course/class/lesson/module/seminar dismiss/reject/deny/decline/refuse/veto
prefer/favor/favour/like/choose export/push/send/ship/emit/publish/stream/feed/forward/report
replace/supersede/succeed/displace/substitute/successor ignore/disregard/overlook/omit/skip/bypass
buy/procure/order/obtain/source/get strip/remove/delete/drop/eliminate/scrub/trim/cut
postpone/move/reschedule/shift/delay/push worth/value/cost/amount/price
schedule/plan/slate/due/set/book/expect lag/trail/behind
accelerate/fast/faster/speed/quick/quicker/hasten end/done/complete/finish/over/close
apply/subject/cover/govern/bind/affect/concern affect/impact/hit/influence/touch
live/reside/home/resident/dwell/base last/duration/life/lifetime/lifespan/length/long/span/run/take
report/manager/boss/supervisor/answer/manage join/since/start/hire/arrive
due/must/deadline/submit/payable submit/file/lodge/send/enter
accept/take/welcome/admit/allow/receive/honor receive/give/get/issue/provide/hand/offer/entitled
hire/employee/starter/joiner/recruit/newcomer throttle/limit/cap/restrict
decide/decision/choose/choice/opt/resolve/agree emit/emission/release/produce/output/discharge
sell/sale/offer/vend/retail lose/loss grow/growth/expand/increase/up/higher
decrease/drop/dip/down/lower/slump/reduction/lessen/halve fail/failure/unsuccessful/flop
succeed/success/successful/pass/work die/death/dead born/birth/native
marry/wife/husband/spouse/married/wed speak/speaker/fluent/know/talk
teach/teacher/instructor/lecture/tutor/give found/founder/launch/start/incorporate/originate
write/writer/author/pen/create design/designer/create/devise/architect
invent/devise/create/develop/originate build/develop/create/make/write/implement
lead/leader/leadership/head/run/direct/captain/chair/charge
own/possess/hold/have/belong/property/stake employ/work/staff/employee/workforce/headcount/payroll
pay/cover/fund/bear/foot/spend/compensate/remunerate owe/debt/due/indebted lend/loan
fine/penalty/penalize/sanction tax/duty/levy sue/lawsuit/litigate sign/signature/execute/ink
agree/consent/accept/assent guarantee/promise/ensure/assure/commit/pledge/warrant
recommend/advise/suggest/propose/urge/encourage/should announce/declare/reveal/unveil/proclaim
explain/describe/document/detail/outline/specify
define/specify/set/state/stipulate/dictate/determine list/enumerate/show/name/catalog
display/show/render/present/visible/see/view/appear watch/observe/monitor/supervise/surveillance
investigate/examine/probe/study/research/analyze/analysis search/seek/query/find/lookup
estimate/forecast/predict/project/expect/anticipate assess/rate/grade/score/rank/evaluate
confirm/verify/validate/prove/certify/attest authenticate/login/verify/identify
certify/accredit/license/qualify/compliant comply/conform/follow/meet/obey/adhere/satisfy/compliant
violate/breach/break/infringe/contravene enforce/impose/require/mandate/apply/force/demand
exempt/waive/excuse eligible/qualify/entitled/allow/apply/available
revoke/withdraw/remove/rescind/invalidate grant/give/assign/confer/allow
recover/restore/retrieve/recovery/undelete revert/undo/reverse/rollback
renew/extend/prolong/renewal/continue continue/proceed/persist/resume/remain/keep
wait/pend/queue/await expire/end/valid/timeout/last/lapse/invalid
start/open/boot/initiate/trigger/fire/kick/activate enable/activate/active/on/live
run/schedule/execute/trigger/fire/happen/perform/launch
host/run/deploy/live/serve/locate/reside/base/house/sit install/mount/fit/equip/load/preinstall
configure/set/tune/adjust/setup compress/zip/gzip/pack/shrink extract/unpack/unzip/pull
parse/read/interpret/decode/process import/ingest/load/consume/read/pull/intake
upload/push/send/put/post download/fetch/pull/get cache/store/buffer/memoize
log/record/write/journal/capture/store/save/register index/catalog sort/order/rank/arrange
filter/screen/sift/exclude/block group/cluster/batch/bundle/aggregate
distribute/spread/balance/share/disseminate/circulate redirect/forward/route/divert/proxy/relay/send
escalate/forward/refer/raise/pass assign/allocate/give/route/delegate/allot
switch/move/change/shift/migrate/transition/swap scale/resize/grow/expand
rebuild/regenerate/recreate/refresh/reindex reset/clear/reinitialize/restart
lock/freeze/block/suspend/disable isolate/separate/segregate/quarantine/sandbox
anonymize/mask/pseudonymize/redact/obfuscate hash/digest attack/hack/breach/compromise/exploit
steal/theft/exfiltrate/take expose/open/public/reachable/accessible/visible/available
throw/raise/emit/return/produce/give/yield terminate/end/offload/kill/abort/stop
cause/reason/source/root/blame/make/responsible/stem/arise/result/because
solve/fix/resolve/address/remedy/correct/mend/remediate mitigate/reduce/ease/limit/alleviate
avoid/prevent/evade/skip need/depend/dependency/rely/prerequisite/require/demand/take
use/consume/take/draw/occupy/eat/burn use/user/adopt/choose/standardize/via/through
hold/fit/seat/carry/take/accommodate/capacity/contain/sleep
carry/transport/haul/ship/convey/move/deliver travel/go/sail/fly/drive/run/ride/commute/journey/trip
depart/leave/departure/go arrive/arrival/reach/land/come visit/tour/see/call
serve/provide/offer/available/supply/cater/deliver/feed
supply/supplier/vendor/provide/deliver/source/sell grow/cultivate/farm/plant/raise/produce
cook/prepare/make/bake eat/consume/dine clean/wash/sanitize/sterilize/disinfect
service/maintain/maintenance/repair/overhaul inspect/inspection/check/examine/audit/survey/test
renovate/refurbish/remodel/modernize demolish/destroy/raze/dismantle wear/display/carry/don
book/reserve/reservation/booking enroll/enrol/register/recruit/admit/subscribe/join/include
participate/attend/join/participant/attendee represent/representative/act/speak
elect/vote/choose/appoint/name/nominate promote/promotion/elevate/advance retire/retirement/resign
mentor/coach/guide/advise collaborate/cooperate/partner/work/team negotiate/bargain/discuss
discuss/debate/talk/consider complain/complaint/object/protest
contact/reach/call/phone/ring/telephone prescribe/prescription/order
diagnose/diagnosis/identify/detect administer/give/dose/inject/take discharge/release
suffer/experience/have/undergo/sustain beat/defeat/outperform/win/surpass/top
reach/hit/achieve/attain/total/meet exceed/surpass/top/above/beyond/outstrip
equal/match/same/correspond/mirror differ/vary/different/distinct weigh/weight/mass/heavy
tall/height/high wide/width/broad deep/depth long/length old/age/aged far/distance/away
hot/heat/warm/temperature cool/chill/refrigerate/cold size/large/big/capacity/volume
speed/velocity/rate/pace/throughput frequency/interval/cadence/often
share/stock/equity/stake/portion/proportion/fraction profit/earnings/gain/surplus/margin
invest/investment/fund/back/finance donate/give/contribute/gift/donation save/saving/spare
raise/secure/collect/obtain price/rate/tariff/fare/charge/fee/premium money/cash/funds/capital
bonus/incentive/reward benefit/perk/advantage insure/insurance/cover/coverage warranty/guarantee
plan/tier/package/subscription/edition/level account/profile/login order/purchase
inventory/stock/supplies receipt/proof deal/contract/agreement/arrangement/lease
partner/ally/affiliate subsidiary/unit/division/arm/branch board/directors
chairman/chair/chairperson/chairwoman owner/proprietor/landlord tenant/renter/lessee/occupant
intern/trainee/apprentice applicant/candidate auditor/inspector/examiner/assessor reviewer/approver
expert/specialist assistant/aide/helper/deputy driver/chauffeur/courier patient/subject/case
person/people/individual/human/user/resident/inhabitant/population everyone/public/all/world
pet/animal meeting/call/session/standup/sync/conference conference/summit/convention/event/congress
party/celebration training/course/workshop/instruction exam/test/examination/assessment
project/initiative/program/effort/scheme pilot/trial/experiment/study/test
survey/poll/questionnaire/study report/summary/paper/statement/account
guide/manual/handbook/documentation/runbook/playbook/instructions
law/act/statute/legislation/regulation court/judge/tribunal claim/case/suit/complaint
government/state/authority/administration permit/license/authorization/clearance
process/procedure/workflow/routine method/approach/technique/way step/stage/phase
part/component/piece/element/section type/kind/sort/category/class result/outcome/finding/output
issue/finding/problem/concern/trouble/snag risk/danger/hazard/threat
change/edit/modification/amend/update/revision/adjust code/source/codebase
endpoint/api/interface/route/url request/call/query/hit response/reply/answer traffic/request/load
event/message/notification/record metric/measurement/statistic/telemetry/measure
dashboard/panel/console screen/display/monitor device/equipment/hardware/gear/machine/unit/appliance
phone/mobile/smartphone/handset/cellphone network/lan/net wifi/wireless/wlan internet/web/online
cluster/fleet/pool/farm queue/backlog/topic table/relation field/column/attribute/property
id/identifier/number key/token/credential/secret permission/right/privilege/access/entitlement
image/picture/photo/photograph/graphic video/clip/footage/recording audio/sound/voice sms/text
letter/post/mail address/location/place/position/whereabouts badge/pass/card/id uptime/availability
room/space/hall/chamber floor/storey/story/level roof/rooftop basement/cellar
door/entrance/gate/entry road/street/highway/motorway/route city/town/municipality
country/nation/state hospital/clinic school/academy university/college lab/laboratory gym/fitness
hotel/inn house/home/residence/dwelling ship/boat/vessel/ferry plane/aircraft/airplane/jet
bike/bicycle bus/coach train/rail/railway fuel/petrol/gasoline/gas power/electricity/energy/electric
waste/rubbish/garbage/trash food/meal/lunch/catering drink/beverage
illness/disease/sickness/sick/ill/condition surgery/operation vaccine/vaccination/shot/jab
dose/dosage injury/wound/harm automatic/automatically/automated/auto manual/manually/hand
remote/remotely/offsite/telework temporary/provisional/interim/transient
permanent/permanently/forever/indefinitely/lasting
constant/continuous/continuously/ongoing/nonstop/always rare/rarely/seldom/infrequent
common/frequent/widespread/usual/typical current/present/existing/active
previous/prior/former/earlier/preceding/last initial/original/earliest/1 final/last/closing
next/following/upcoming/coming/subsequent extra/additional/further/more/spare
enough/sufficient/adequate short/insufficient/scarce/understaffed/lacking/low
full/complete/total/whole/entire/fully partial/partly/incomplete
exact/precise/accurate/correct/right serious/severe/critical/grave/major minor/trivial/slight/small
urgent/pressing/priority dangerous/hazardous/risky/harmful/toxic strong/robust/powerful/sturdy/tough
weak/fragile/feeble/brittle good/fine/great/excellent/well bad/poor/terrible/awful
happy/satisfied/pleased/content busy/occupied/crowded idle/unused/dormant/vacant/free/empty
ready/prepared/available noisy/loud quiet/silent slow/slowly/laggy rich/wealthy
popular/favorite/favourite/liked famous/known/renowned complex/complicated/intricate
clear/obvious/evident similar/alike/resemble/like unique/distinct shared/common/joint
dedicated/exclusive/separate/own global/worldwide/international/globally domestic/national/local
abroad/overseas/foreign anonymous/unauthenticated/nameless sensitive/confidential/private/personal
duplicate/copy/repeated/redundant/double stale/outdated/old/expired corrupt/damaged/broken/garbled
vulnerable/exposed/susceptible/prone meter/metre/m liter/litre/l gram/g tonne/ton/t mile/mi
degree/celsius/c watt/w core/cpu/processor/vcpu time/occasion/attempt/try
"""


@cache
def _groups() -> dict[str, set[int]]:
    groups: dict[str, set[int]] = {}
    for number, group in enumerate(_GROUPS.split()):
        for word in group.split("/"):
            groups.setdefault(stem(word), set()).add(number)
    return groups


def senses(*stems: str) -> set[int]:
    """The groups that any of the stems is in."""
    return {number for one in stems for number in _groups().get(one, ())}
