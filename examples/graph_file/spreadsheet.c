#include "spreadsheet.h"

#include "characters.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

/* A column that is too narrow for its number shows at least this many #. */
#define LEAST_HASHES 3

static const char known_errors[] =
    " #N/A #REF! #VALUE! #DIV/0! #NAME? #NUM! #NULL! #SPILL! #CALC! #ERROR! #GETTING_DATA"
    " #NV #BEZUG! #WERT! #ZAHL!"                                       /* German */
    " #VALEUR! #NOM? #NOMBRE! #NUL!"                                   /* French */
    " #N/D #¡REF! #¡VALOR! #¡DIV/0! #¿NOMBRE? #¡NUM! #¡NULO!"          /* Spanish */
    " #VALOR! #NOME? #NÚM! #NULO! #RIF! #VALORE!"                      /* Portuguese, Italian */
    " #N/B #VERW! #WAARDE! #DEEL/0! #NAAM? #GETAL! #LEEG!"             /* Dutch */
    " #N/D! #ADR! #ARG! #DZIEL/0! #NAZWA? #LICZBA!"                    /* Polish */
    " #Н/Д #ССЫЛКА! #ЗНАЧ! #ДЕЛ/0! #ИМЯ? #ЧИСЛО! #ПУСТО!"              /* Russian */
    " #SAKNAS! #PUUTTUU! #I/T #YOK #HIÁNYZIK #NENÍ_K_DISPOZICI #Δ/Υ "; /* #N/A elsewhere */

static size_t word_length(const char *text)
{
    return strcspn(text, BLANKS QUOTES PUNCTUATION);
}

static bool is_known(const char *word)
{
    const size_t length = word_length(word);
    for (const char *known = known_errors; (known = strchr(known, '#')); known++)
        if (strncmp(known, word, length) == 0 && known[length] == ' ')
            return true;
    return false;
}

/* The errors that are not listed are capitals that end in ! or ?, in any alphabet. */
bool spreadsheet_is_error(const char *field)
{
    if (*field != '#')
        return false;
    const size_t length = word_length(field);
    if (strspn(field, "#") == length)
        return length >= LEAST_HASHES;
    for (size_t index = 1; index < length; index++)
        if (islower((unsigned char)field[index]))
            return false;
    return (length > 2 && is_one_of(field[length - 1], "!?")) || is_known(field);
}

static bool is_number(const char *cell, const char *separators)
{
    char *end;
    (void)strtod(cell, &end);
    end += strspn(end, is_one_of(' ', separators) ? QUOTES : " " QUOTES);
    return is_one_of(*cell, DIGITS) && (!*end || is_one_of(*end, separators));
}

/*
 * "#####" and "#TODO!" may open a comment, so they are errors only with data beside them. Words
 * after a space make a comment of anything: "#N/A means unknown".
 */
bool spreadsheet_error_starts(const char *rest)
{
    if (!spreadsheet_is_error(rest))
        return false;
    const char *cell = rest + word_length(rest);
    cell += strspn(cell, " " QUOTES);
    const bool is_spaced = *cell && !is_one_of(*cell, CELL_SEPARATORS);
    const char *separators = is_spaced ? " " CELL_SEPARATORS : CELL_SEPARATORS;

    const bool known = is_known(rest);
    size_t cells = 0;
    size_t data = 0;
    for (; *(cell += strspn(cell, " " QUOTES CELL_SEPARATORS)); cell += strcspn(cell, separators)) {
        data += is_number(cell, separators) || (!cells && spreadsheet_is_error(cell));
        if (!cells++ && known && data)
            return true;
    }
    return is_spaced ? data == cells : data || known;
}
