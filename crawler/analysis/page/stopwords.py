"""Words too common to be keywords, by language. Shorter words than these are dropped by length."""

STOPWORDS = {
    "en": """about above according across actually after again against all almost along already also
    although always among and another any anyone anything are around available away back based because
    become been before being below best better between both but called came can cannot come comes could day
    did different does doing done down during each either else enough etc even ever every example few find
    first following for found four from further get gets getting give given goes going good got had has have
    having her here hers herself him himself his how however include includes including instead into its
    itself just know last later least less let like likely look lot made make makes making many may means
    might more most much must need needs never new next none nor not note nothing now off often once one
    only onto other others otherwise our out over own per put rather read really right said same say says
    see several shall she should since some someone something still such sure take than that the their them
    themselves then there therefore these they thing things think this those though three through thus time
    told too two under until upon use used uses using very via want was way well were what when where
    whether which while who whom whose why will with within without would year years yes yet you your""",
    "zh": """一个 一些 一种 一样 一般 不同 不是 不能 不会 不要 为了 也是 什么 他们 以下 以及 但是 你们 使用
    例如 其中 其他 其它 可以 可能 各种 同时 因为 因此 如下 如何 如果 它们 对于 就是 已经 并且 应该 很多 我们
    或者 所以 所有 提供 没有 然后 现在 由于 相关 而且 能够 自己 虽然 许多 还是 这个 这些 这样 这种 这是 这里
    进行 通过 那么 那些 需要 非常 下面 参见 表示 目前 记者 我們 這個 這些 沒有 因為 進行 通過""",
    "de": """aber alle als also auch auf aus bei beim bis das dass dem den denn der des die dies diese diesem
    diesen dieser doch durch ein eine einem einen einer eines für gibt haben hat hatte hier ich ihr ihre
    immer ist kann kein keine können man mehr mit nach nicht noch nur oder schon sehr sein seine sich sie
    sind über und uns unter vom von vor war wenn werden wie wieder wir wird wurde zum zur""",
    "fr": """ainsi alors après aussi autre aux avec avoir bien ces cette comme dans depuis des deux donc dont
    elle elles encore entre est été être fait faire ils les leur leurs lui mais même nos notre nous ont par
    pas peut plus pour que qui sans ses son sont sous sur tous tout très une vos votre vous""",
    "es": """ahora algo ante aunque cada como con cuando del desde donde dos ella ellos entre era esa ese eso
    esta está este esto fue han hasta hay las los más muy nos otro para pero por porque puede que qué ser
    sin sobre son sus también tiene todo todos una uno""",
    "pt": """ainda aos até com como das depois dos ela ele eles entre essa esse esta está este foi isso mais
    mas mesmo muito não nas nos para pela pelo pode por quando que são sem ser seu seus sobre sua também tem
    uma você""",
    "it": """alla alle anche che come con cui dal dalla degli dei del della delle dopo essere gli hanno loro
    nel nella non per più quando questa questo sono stato sua sul sulla suo tra tutti tutto una uno""",
    "nl": """aan als bij dan dat deze die dit door een geen hebben heeft het hij kan maar meer met naar niet
    nog ook uit van voor wat werd wordt worden zich zijn""",
    "ru": """без более был была были было быть вам вас все всё где даже для его если есть еще ещё или как
    когда которые который меня может можно над нас нет она они очень под после при так также там тем того
    только уже чем что чтобы эти это этого этой этом этот""",
}
