"""What the search knows of English, besides its stemmer."""

_STOP_WORDS = """
    a about after again all also am an and any are as at be because been before being between both but by can could d
    did didn do does doesn doing don during each for from had has have having he her here hers him his how i if in into
    is isn it its just ll m me more most my no nor not of on only or other our ours re s she should so some such t than
    that the their theirs them then there these they this those through to too until ve very was wasn we were what when
    where which while who whom whose why will with would you your yours"""

# A stemmer only cuts endings, and a question asks "when did I buy" of a message that says "I bought".
_IRREGULAR_FORMS = """
    became:become began:begin begun:begin bought:buy broke:break broken:break brought:bring built:build came:come
    caught:catch children:child chose:choose chosen:choose drank:drink drawn:draw drew:draw driven:drive drove:drive
    ate:eat eaten:eat fed:feed feet:foot felt:feel flew:fly flown:fly forgot:forget forgotten:forget fought:fight
    found:find gave:give given:give goes:go gone:go got:get gotten:get grew:grow grown:grow heard:hear held:hold
    kept:keep knew:know known:know led:lead lent:lend lost:lose made:make meant:mean men:man met:meet mice:mouse
    paid:pay ran:run ridden:ride rode:ride said:say sang:sing sat:sit saw:see seen:see sent:send slept:sleep sold:sell
    spent:spend spoke:speak spoken:speak stole:steal stolen:steal stood:stand sung:sing swam:swim taken:take
    taught:teach teeth:tooth thought:think threw:throw thrown:throw told:tell took:take understood:understand went:go
    woke:wake women:woman won:win wore:wear worn:wear written:write wrote:write"""

STOP_WORDS = frozenset(_STOP_WORDS.split())
NAMES = frozenset({"Don", "Will", "IT", "WHO"})  # stop words, unless they are written like this
BASE_FORMS = dict(pair.split(":") for pair in _IRREGULAR_FORMS.split())
