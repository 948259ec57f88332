"""Words that tell whether a full stop ends a sentence. All are lower-case, with no final dot."""

from kgguard._english import word_set

# Capitalised, these open a sentence; they are hardly ever the next part of a name.
OPENERS = word_set(
    "the this that these those it its they their he she his her we our you your there each every "
    "all both an some most many however then also but if when after before only nobody please "
    "nothing none everyone everything someone neither otherwise meanwhile therefore afterwards "
    "der die das er sie es wir ein eine dies diese dieser dort danach sein ihr "
    "le la les il elle ils elles nous ce cette un une el los las ella ellos este esta una "
    "ele ela eles os questo questa gli het hij zij deze det denne "
    "он она оно они это этот эта мы там він вона вони це"
)
PRONOUN_OPENERS = word_set("it they he she we you there er sie wir il elle ils он она они")

# These lead into what follows, so no sentence ends with one.
LEADING = word_set(
    "mr mrs messrs mme mlle e.g i.e cf vs viz z.b d.h bzw vgl sog p.ex p.ej т.е т.к напр "
    "dott sra srta dra डॉ श्री प्रो"
)

# A name, a number or a noun follows these, unless an opener does.
ABBREVIATIONS = word_set(
    "dr ms prof st mt ft gen sen rep gov col capt lt sgt maj adm cmdr cpl pvt rev hon pres supt "
    "fr sr jr esq atty asst assoc amb insp det ave blvd rd hwy apt ste bldg rm fl dept univ inst "
    "govt natl intl mfg mgmt mgr admin dist div bros approx appx est ca avg incl excl esp resp "
    "misc ext tel acct amt qty pkg ver vol vols ch chap pp para eq eqn fig figs ref refs nos "
    "sect stat eds al pt op jan feb apr jun jul aug sep sept oct nov dec mon tue tues wed thu "
    "thur thurs fri hr hrs mins secs yr yrs mo wk lb lbs oz sq cu ph.d calif eg ie "
    "acad sci proc soc assn comm dir eng engr exec mfr pharm supp treas twp pkwy ln cir "
    "nr abs str hr mio mrd inkl zzgl exkl ggf evtl gem bzgl bspw dipl ing tsd abt kap bd anl "
    "okt dez jh env av mm boul janv févr déc ud uds lic avda núm pág aprox dpto ee uu sig avv "
    "ecc pag dhr mevr bijv blz ir drs kl bl.a f.eks t.ex esim klo ul np tzw godz tys zł inż ok "
    "tzv např doç cad ул пр просп пер им гг тыс млн млрд руб коп стр рис см проф акад доц ст обл "
    "пос кв корп тел ок вул грн κα οδ δρ"
)

# Ordinary words as well, so they count as abbreviations only before a number.
BEFORE_NUMBERS = word_set(
    "ed cor gal no art sec min max mar sat sun tab app ex par rel reg cap act"
)

# These close a phrase, so they often close the sentence too.
TRAILING = word_set("inc ltd corp co llc plc gmbh etc usw a.m p.m т.д т.п др")

# Names that end in a mark.
EXCLAIMED = word_set("yahoo jeopardy wham panic joomla")

CALENDAR = word_set(
    "monday tuesday wednesday thursday friday saturday sunday january february march april may "
    "june july august september october november december januar jänner februar märz mai juni "
    "juli oktober dezember eastern central mountain pacific"
)

# After one of these, German writes an ordinal as "3.".
BEFORE_ORDINALS = word_set(
    "am im vom zum zur beim ins der die das dem den des jeden jedem jeder jedes ihr sein ihren "
    "seinen ihrem seinem ihre seine ab"
)
